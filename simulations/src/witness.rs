//! The witness follows which articles every node holds, and records any change that must never happen. Of the faults
//! that a scenario injects, it knows only when they end, and who has died.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use compeer_peering::mesh::{member_behind, source_of_member};
use compeer_protocol::{Edition, Scope, ShortKey, keeping::KeepingRules};
use compeer_store::{Found, Mark, Result, Store, View};

use crate::{
    profile::{FOUNDER, NodeProfile},
    scenario::{Keeping, Lie, Scenario},
    script::Script,
    violation::{Check, Violation},
};

/// The name of the source of the articles that the simulator itself gives to nodes.
pub(crate) const OUTSIDE: &str = "outside";
/// The most violations that are recorded for each check.
const MAX_VIOLATIONS: usize = 5;
/// A member's proof may be this old when it is acted on, and the member dead by then.
const OLDEST_PROOF: Duration = Duration::from_secs(300);

/// Whether a node has an article.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum CopyState {
    #[default]
    Absent,
    Held(Edition),
    Removed,
}

/// What the witness knows of one article at one node.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct NodeCopy {
    pub(crate) state: CopyState,
    /// The narrowest edition that has ever held the article at this node.
    pub(crate) narrowest: Option<Edition>,
    /// The same for whatever text the node has served under the id. A variant is passed on in that text's edition.
    narrowest_under_id: Option<Edition>,
    pub(crate) arrived_ms: u64,
    /// Whether the node serves a forgery under the article's Message-ID.
    pub(crate) is_forged: bool,
}

pub(crate) struct Witness {
    pub(crate) script: Arc<Script>,
    pub(crate) profiles: Arc<[NodeProfile]>,
    /// Each node's index, by the names under which other nodes record it as a source: its NNTP name, and the start of
    /// its id.
    senders: HashMap<String, usize>,
    /// The state of each article at each node, indexed by node and then by article.
    pub(crate) copies: Vec<Vec<NodeCopy>>,
    /// For each article, when and at which node it was first acknowledged.
    pub(crate) first_stored: Vec<Option<(Duration, usize)>>,
    /// The articles that the founder has taken down.
    pub(crate) taken_down: BTreeSet<usize>,
    /// The articles with rivals whose real texts have been written.
    pub(crate) contested: BTreeSet<usize>,
    pub(crate) is_founder_revoked: bool,
    /// The newcomers that have become members.
    pub(crate) joined: BTreeSet<usize>,
    /// The federation's rules, if its members pledge.
    pub(crate) rules: Option<KeepingRules>,
    /// When each of the dead nodes died.
    pub(crate) deaths: BTreeMap<usize, Duration>,
    /// The size of the copies that have been made since the first death, of articles that are older than that.
    pub(crate) repair_bytes: u64,
    /// When the latest outage, partition or join so far ends. Repairs are due only from then on.
    pub(crate) unsettled_until: Duration,
    /// What each node's disk held when it was last looked at.
    used_bytes: Vec<u64>,
    pub(crate) violations: Vec<Violation>,
}

impl Witness {
    pub(crate) fn new(script: Arc<Script>, profiles: Arc<[NodeProfile]>, scenario: &Scenario) -> Self {
        let mut senders = HashMap::new();
        for (node, profile) in profiles.iter().enumerate() {
            senders.insert(profile.name.to_string(), node);
            senders.insert(source_of_member(profile.id).name().to_owned(), node);
        }
        Self {
            senders,
            copies: vec![vec![NodeCopy::default(); script.articles.len()]; profiles.len()],
            first_stored: vec![None; script.articles.len()],
            taken_down: BTreeSet::new(),
            contested: BTreeSet::new(),
            is_founder_revoked: false,
            joined: BTreeSet::new(),
            violations: Vec::new(),
            rules: scenario.keeping.as_ref().map(Keeping::rules),
            deaths: BTreeMap::new(),
            repair_bytes: 0,
            unsettled_until: Duration::ZERO,
            used_bytes: vec![u64::MAX; profiles.len()],
            script,
            profiles,
        }
    }

    /// Returns whether a node is a member by now. A newcomer is one only once it has joined.
    pub(crate) fn is_member(&self, node: usize) -> bool {
        let profile = &self.profiles[node];
        profile.is_member
            && (!profile.is_newcomer() || self.joined.contains(&node))
            && !self.deaths.contains_key(&node)
            && !(node == FOUNDER && self.is_founder_revoked)
    }

    pub(crate) fn article_count(&self) -> usize {
        self.script.articles.len()
    }

    /// Records a violation. `what` completes a sentence whose subject is the node.
    pub(crate) fn report(&mut self, check: Check, time: Duration, node: usize, what: String) {
        if self.violations.iter().filter(|old| old.check == check).count() < MAX_VIOLATIONS {
            let detail = format!("at {:.3} s, node {node} {what}", time.as_secs_f64());
            self.violations.push(Violation { check, detail });
        }
    }

    /// Records that a node has stored an article which the simulator gave it, and so must not lose it.
    pub(crate) fn note_acknowledged(&mut self, node: usize, article: usize, time: Duration) {
        self.first_stored[article].get_or_insert((time, node));
        let copy = &mut self.copies[node][article];
        copy.state = CopyState::Held(Edition::Raw);
        copy.arrived_ms = time.as_millis() as u64;
    }

    /// Inspects the articles that have changed at a node since a mark in its log, and returns the mark to go on from.
    pub(crate) fn follow(&mut self, node: usize, store: &Arc<Store>, mark: Mark, time: Duration) -> Result<Mark> {
        let (keys, last) = store.changes_after(mark, usize::MAX)?;
        let view = store.view(Scope::of(Edition::Raw));
        for key in keys {
            self.inspect(node, store, &view, key, time)?;
        }
        self.check_pledge(node, store.used_bytes(), time);
        Ok(last)
    }

    /// A node may start with more than it pledges, but must never grow past that.
    fn check_pledge(&mut self, node: usize, used_bytes: u64, time: Duration) {
        let before = std::mem::replace(&mut self.used_bytes[node], used_bytes);
        let Some(space) = self.profiles[node].pledge.as_ref().map(|pledge| pledge.space) else { return };
        if used_bytes > space.max(before) {
            self.report(
                Check::Leak,
                time,
                node,
                format!("has grown to {used_bytes} bytes, past its pledge of {space}"),
            );
        }
    }

    /// The nodes that have an article's text, or had it when they died.
    pub(crate) fn holders(&self, article: usize) -> impl Iterator<Item = usize> {
        let holds = move |&node: &usize| {
            matches!(self.copies[node][article].state, CopyState::Held(_))
                && self.profiles[node].kind.lie != Some(Lie::Boasts)
        };
        (0..self.profiles.len()).filter(holds)
    }

    /// Returns whether a node that has just given an article up was allowed to.
    fn may_shed(&self, node: usize, article: usize, time: Duration) -> bool {
        let Some(rules) = self.rules.filter(|_| self.profiles[node].pledge.is_some()) else { return false };
        let may_have_proven = |holder: &usize| self.deaths.get(holder).is_none_or(|&death| time < death + OLDEST_PROOF);
        self.taken_down.contains(&article)
            || self.holders(article).filter(may_have_proven).count() >= rules.copies.into()
    }

    /// Records that the federation is disturbed until this time.
    pub(crate) fn note_disturbance(&mut self, until: Duration) {
        self.unsettled_until = self.unsettled_until.max(until);
    }

    /// Inspects every article that a node has, or was last seen to have or to have removed.
    pub(crate) fn review(&mut self, node: usize, store: &Arc<Store>, time: Duration) -> Result<()> {
        let view = store.view(Scope::of(Edition::Raw));
        for article in 0..self.article_count() {
            if self.copies[node][article].state != CopyState::Absent {
                self.inspect(node, store, &view, self.script.key(article), time)?;
            }
        }
        self.follow(node, store, Mark::default(), time)?;
        Ok(())
    }

    /// Reads an article's state from a node's store, records it, and reports a change of state that must not happen.
    fn inspect(&mut self, node: usize, store: &Store, view: &View, key: ShortKey, time: Duration) -> Result<()> {
        let found = view.find(key)?;
        let Some(&article) = self.script.by_key.get(&key) else {
            if found.is_some() {
                self.report(Check::Leak, time, node, "took an article that nobody wrote".into());
            }
            return Ok(());
        };
        let is_forged = self.is_forgery(article, view, key)?;
        let edition_under_id = found.as_ref().map(|found| found.edition);
        let genuine = if is_forged { None } else { found };
        let state = match &genuine {
            Some(found) => CopyState::Held(found.edition),
            None if !is_forged && store.knows(key)? => CopyState::Removed,
            None => CopyState::Absent,
        };

        let copy = &mut self.copies[node][article];
        let previous = copy.state;
        copy.state = state;
        copy.is_forged = is_forged;
        copy.narrowest_under_id = copy.narrowest_under_id.into_iter().chain(edition_under_id).min();
        if let CopyState::Held(edition) = state {
            copy.narrowest = Some(copy.narrowest.map_or(edition, |old| old.min(edition)));
            if previous == CopyState::Absent {
                copy.arrived_ms = time.as_millis() as u64;
                if let (Some(&death), Some((written, _))) = (self.deaths.values().min(), self.first_stored[article])
                    && written < death
                {
                    self.repair_bytes += self.script.articles[article].bytes().len() as u64;
                }
            }
        }

        // A member that is told that the trusted operator is revoked serves its first copy again, and loses nothing.
        let real = self.script.articles[article].content_hash().prefix();
        let is_kept_as_variant =
            is_forged && self.script.rivals.contains_key(&article) && view.contents(key)?.contains(&real);
        let (check, what) = match (previous, state, &genuine) {
            (CopyState::Held(_), CopyState::Absent, _) if is_kept_as_variant => return Ok(()),
            (CopyState::Held(_), CopyState::Absent, _) if self.may_shed(node, article, time) => return Ok(()),
            (CopyState::Held(_), CopyState::Absent, _) => (Check::Loss, "has lost"),
            (CopyState::Held(_) | CopyState::Absent, CopyState::Removed, _) if !self.taken_down.contains(&article) => {
                (Check::Loss, "refuses for good")
            }
            (CopyState::Removed, CopyState::Held(_) | CopyState::Absent, _) => {
                (Check::Removal, "has undone the removal of")
            }
            (CopyState::Absent, _, Some(found)) if !self.may_have(node, article, view, found)? => {
                (Check::Leak, "may not have been sent")
            }
            _ => return Ok(()),
        };
        self.report(check, time, node, format!("{what} {}", self.script.articles[article].id()));
        Ok(())
    }

    /// Returns whether the text that a node serves under an article's Message-ID is a forgery or rival of that article.
    fn is_forgery(&self, article: usize, view: &View, key: ShortKey) -> Result<bool> {
        let real = || self.script.articles[article].content_hash().prefix();
        Ok(self.script.is_contested(article) && view.contents(key)?.first().is_some_and(|served| *served != real()))
    }

    /// Returns whether a node was allowed to receive an article. The article must be in the node's groups, and must at
    /// some time have been in the node's edition at the node that sent it.
    fn may_have(&self, node: usize, article: usize, view: &View, found: &Found) -> Result<bool> {
        let source = view.read(found.handle)?.origin.source;
        let grant = &self.profiles[node].grant;
        let name = member_behind(&source).map_or(source.name(), |(digits, _)| digits);
        let Some(&sender) = self.senders.get(name) else { return Ok(source.name() == OUTSIDE) };
        let is_in_edition = grant.edition == Edition::Raw
            || self.script.rivals.contains_key(&article)
            || self.copies[sender][article].narrowest_under_id.is_some_and(|edition| grant.edition.holds(edition));
        Ok(is_in_edition && grant.groups.admits(self.script.articles[article].groups()))
    }
}
