//! Follows what every node holds, and notes what must never happen. It knows nothing of the faults.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{Article, Edition, Scope, ShortKey};
use compeer_store::{Found, Mark, Result, Store, View};

use crate::{Check, Violation, cast::Part, script::Script};

/// The source of the articles that the simulator itself gives to nodes.
pub(crate) const OUTSIDE: &str = "outside";
/// Of each check.
const MAX_VIOLATIONS: usize = 5;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Fate {
    #[default]
    Absent,
    Held(Edition),
    Removed,
}

/// One article at one node.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Copy {
    pub(crate) fate: Fate,
    /// The narrowest edition that has ever held it there.
    pub(crate) narrowest: Option<Edition>,
    pub(crate) arrived_ms: u32,
    /// Whether a forgery is served in its place.
    pub(crate) is_forged: bool,
}

pub(crate) struct Witness {
    script: Arc<Script>,
    parts: Arc<[Part]>,
    /// Each node, by the names that it has as a source.
    senders: HashMap<String, usize>,
    /// By node and article.
    pub(crate) copies: Vec<Vec<Copy>>,
    /// When and where each article was first acknowledged.
    pub(crate) births: Vec<Option<(Duration, usize)>>,
    pub(crate) taken_down: BTreeSet<usize>,
    /// Newcomers that have become members.
    pub(crate) joined: BTreeSet<usize>,
    pub(crate) violations: Vec<Violation>,
}

impl Witness {
    pub(crate) fn new(script: Arc<Script>, parts: Arc<[Part]>) -> Self {
        let names =
            |(node, part): (usize, &Part)| [(part.name.to_string(), node), (part.id.to_string()[..32].into(), node)];
        Self {
            senders: parts.iter().enumerate().flat_map(names).collect(),
            copies: vec![vec![Copy::default(); script.articles.len()]; parts.len()],
            births: vec![None; script.articles.len()],
            taken_down: BTreeSet::new(),
            joined: BTreeSet::new(),
            violations: Vec::new(),
            script,
            parts,
        }
    }

    pub(crate) fn object(&mut self, check: Check, time: Duration, node: usize, what: String) {
        if self.violations.iter().filter(|old| old.check == check).count() < MAX_VIOLATIONS {
            self.violations
                .push(Violation { check, detail: format!("at {:.3} s, node {node} {what}", time.as_secs_f64()) });
        }
    }

    pub(crate) fn note_acknowledged(&mut self, node: usize, article: usize, time: Duration) {
        self.births[article].get_or_insert((time, node));
        let copy = &mut self.copies[node][article];
        (copy.fate, copy.arrived_ms) = (Fate::Held(Edition::Raw), time.as_millis() as u32);
    }

    /// Looks at what has changed after a mark, and gives the next.
    pub(crate) fn follow(&mut self, node: usize, store: &Arc<Store>, mark: Mark, time: Duration) -> Result<Mark> {
        let ((keys, last), view) = (store.changes_after(mark, usize::MAX)?, store.view(Scope::of(Edition::Raw)));
        keys.into_iter().try_for_each(|key| self.look(node, store, &view, key, time)).map(|()| last)
    }

    /// Looks at all that a node has or should have.
    pub(crate) fn review(&mut self, node: usize, store: &Arc<Store>, time: Duration) -> Result<()> {
        let view = store.view(Scope::of(Edition::Raw));
        for article in 0..self.births.len() {
            if self.copies[node][article].fate != Fate::Absent {
                self.look(node, store, &view, self.script.key(article), time)?;
            }
        }
        self.follow(node, store, Mark::default(), time).map(drop)
    }

    fn look(&mut self, node: usize, store: &Store, view: &View, key: ShortKey, time: Duration) -> Result<()> {
        let mut found = view.find(key)?;
        let Some(&article) = self.script.places.get(&key) else {
            found.inspect(|_| self.object(Check::Leak, time, node, "took an article that nobody wrote".into()));
            return Ok(());
        };
        let is_forged = match (&found, self.script.forgeries.get(&article)) {
            (Some(found), Some(forgery)) => {
                let text = Article::parse(view.read(found.handle)?.bytes);
                text.is_ok_and(|text| text.content_hash() == forgery.text.content_hash())
            }
            _ => false,
        };
        self.copies[node][article].is_forged = is_forged;
        if is_forged {
            found = None;
        }
        let fate = match &found {
            Some(found) => Fate::Held(found.edition),
            None if !is_forged && store.knows(key)? => Fate::Removed,
            None => Fate::Absent,
        };
        let copy = &mut self.copies[node][article];
        let breach = match (std::mem::replace(&mut copy.fate, fate), found) {
            (Fate::Held(_), None) if fate == Fate::Absent => Some((Check::Loss, "has lost")),
            (Fate::Held(_) | Fate::Absent, None) if fate == Fate::Removed && !self.taken_down.contains(&article) => {
                Some((Check::Loss, "refuses for good"))
            }
            (Fate::Removed, _) if fate != Fate::Removed => Some((Check::Removal, "has undone the removal of")),
            (Fate::Absent, Some(found)) => {
                copy.arrived_ms = time.as_millis() as u32;
                (!self.may_have(node, article, view, &found)?).then_some((Check::Leak, "may not have been sent"))
            }
            _ => None,
        };
        if let Fate::Held(edition) = fate {
            let narrowest = &mut self.copies[node][article].narrowest;
            *narrowest = Some(narrowest.map_or(edition, |old| old.min(edition)));
        }
        if let Some((check, what)) = breach {
            self.object(check, time, node, format!("{what} {}", self.script.articles[article].0.id()));
        }
        Ok(())
    }

    /// Whether it is in the node's groups, and has been in its edition at the node that sent it.
    fn may_have(&self, node: usize, article: usize, view: &View, found: &Found) -> Result<bool> {
        let (source, grant) = (view.read(found.handle)?.origin.source, &self.parts[node].grant);
        let Some(&sender) = self.senders.get(source.name()) else { return Ok(source.name() == OUTSIDE) };
        let is_in_edition = grant.edition == Edition::Raw
            || self.copies[sender][article].narrowest.is_some_and(|edition| grant.edition.holds(edition));
        Ok(is_in_edition && grant.groups.admits(self.script.articles[article].0.groups()))
    }
}
