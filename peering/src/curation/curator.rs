//! Keeps a [`Graph`] level with the store, and the store's editions level with the graph.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, mpsc},
    thread,
};

use compeer_protocol::{Article, Edition, Grade, Scope, ShortKey};
use compeer_store::{
    Arrival, Change, Derived, Error, Fate, Found, Mark, Outcome, Result, Store, View, follow::Follower,
};
use serde::{Deserialize, Serialize};

use super::{
    author::{Id, Subject},
    graph::{Graph, NODE, Node, SELDOM_SCANNED},
    post::Post,
    repeats::key_ending,
    verdict::{self, Ruling, Verdict, Verdicts},
};
use crate::base::{host::now, settings::curation::Policy};

/// The version of curation's table. Raise it with any change to the rules or the rows, and the table is built again.
const VERSION: u32 = 1;
const TABLE_PREFIX: &str = "curation-";
const PROGRESS: &[u8] = b"progress";
const POLICY: (&str, &str) = ("curation", "policy");
const AT_ONCE: usize = 4096;
/// Once this many articles may need moving, it takes less memory to look at every article than to remember which.
const MAX_TOUCHED: usize = 500_000;
const READ_AT_ONCE: usize = 16;
const EXAMPLES: usize = 5;

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    mark: Mark,
    verdicts: Option<Id>,
    /// Any article's edition in the store may be out of date.
    needs_sweep: bool,
}

/// Articles that a policy would move from one edition to another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shift {
    /// The narrowest edition that holds the articles now.
    pub from: Edition,
    /// The narrowest edition that would hold them under the policy.
    pub to: Edition,
    /// The number of articles.
    pub articles: u64,
    /// The Message-ID and subject of a few of them.
    pub examples: Vec<String>,
}

/// All that a policy would change.
pub type Shifts = Vec<Shift>;

/// An article's Message-ID and subject, to show as an example.
pub(crate) fn title(view: &View, key: ShortKey) -> Result<Option<String>> {
    let title = view.row(key, |row| [row.overview().field(3), row.overview().field(0)].join(&b' '))?;
    Ok(title.map(|title| String::from_utf8_lossy(&title).chars().take(160).collect()))
}

pub(crate) struct Curator {
    pub(super) graph: Graph,
    pub(super) view: View,
    store: Arc<Store>,
    progress: Progress,
    /// The graph was left half changed, and must not be written.
    is_torn: bool,
    /// The saved progress would have the next start go through every article, though that has been done.
    has_unsaved_sweep: bool,
}

impl Curator {
    /// Opens the curator under the policy that was last applied. A store without articles takes `wanted` at once.
    pub(crate) fn open(store: &Arc<Store>, wanted: &Policy) -> Result<Self> {
        let applied = store.fact::<Policy>(POLICY.0, POLICY.1)?.filter(|_| store.totals().articles(Edition::Raw) > 0);
        let mut curator = Self::gather(store, applied.unwrap_or_else(|| wanted.clone()))?;
        // With a full disk the node must still open, to be read.
        if !store.is_read_only()
            && let Err(error) = curator.take_over()
        {
            tracing::warn!("editions are not up to date: {error}");
        }
        Ok(curator)
    }

    fn table_name(policy: &Policy) -> String {
        format!("{TABLE_PREFIX}{}", &blake3::hash(&compeer_protocol::mesh::encode(policy)).to_hex()[..16])
    }

    /// Works out the editions under a policy, and changes none. Each policy has a table of its own.
    pub(crate) fn gather(store: &Arc<Store>, policy: Policy) -> Result<Self> {
        let version = format!("{VERSION} {}", store.epoch());
        let table = Derived::open(store, &Self::table_name(&policy), version.as_bytes(), SELDOM_SCANNED)?;
        let progress = table.get(PROGRESS)?.unwrap_or(Progress { needs_sweep: true, ..Progress::default() });
        let graph = Graph::new(table, policy, Verdicts::default());
        let view = store.view(Scope::of(Edition::Raw));
        let mut curator =
            Self { graph, view, store: store.clone(), progress, is_torn: false, has_unsaved_sweep: false };
        curator.follow_verdicts()?;
        curator.catch_up()?;
        Ok(curator)
    }

    /// Whether opening the curator has meant going through every article.
    #[cfg(test)]
    pub(super) fn has_swept(&self) -> bool {
        self.has_unsaved_sweep || self.progress.needs_sweep
    }

    pub(crate) fn policy(&self) -> &Policy {
        &self.graph.policy
    }

    /// Makes this curator's policy the one in force. The articles are then due to be moved, also after a crash.
    pub(crate) fn enact(&mut self) -> Result<()> {
        if self.store.fact(POLICY.0, POLICY.1)?.as_ref() != Some(self.policy()) {
            self.progress.needs_sweep = true;
            self.flush()?;
            self.store.change(vec![Change::fact(POLICY.0, POLICY.1, Some(self.policy()))], now())?;
        }
        Ok(())
    }

    /// Puts this curator's policy in force, and moves every article into the edition that it gives.
    pub(crate) fn take_over(&mut self) -> Result<()> {
        self.enact()?;
        self.follow_verdicts()?;
        self.update()?;
        Derived::discard_others(&self.store, &Self::table_name(self.policy()), TABLE_PREFIX)
    }

    /// Follows whatever has become of articles, and moves those whose edition has changed.
    pub(crate) fn update(&mut self) -> Result<()> {
        self.catch_up()?;
        if self.progress.needs_sweep {
            self.for_all(|curator, keys| curator.move_articles(keys))?;
            self.progress.needs_sweep = false;
            self.has_unsaved_sweep = true;
        }
        let touched: Vec<_> = self.graph.touched.iter().copied().collect();
        for keys in touched.chunks(AT_ONCE) {
            self.move_articles(keys)?;
        }
        self.graph.touched.clear();
        // Since catching up, the log has gained only the curator's own moves, which it need not follow.
        self.progress.mark = self.store.last_mark();
        if self.has_unsaved_sweep { self.flush() } else { self.relieve() }
    }

    /// Commits articles in the editions that they belong in. Nothing else may change articles meanwhile.
    pub(crate) fn commit(&mut self, mut arrivals: Vec<Arrival>) -> Result<Vec<Outcome>> {
        self.catch_up()?;
        let may_repair = self.store.totals().damaged > 0;
        let mut new_keys = BTreeSet::new();
        let mut new_arrivals = Vec::new();
        for arrival in &arrivals {
            let key = arrival.article().key().short();
            let is_new = if arrival.is_restored() { self.view.find(key)?.is_none() } else { !self.store.knows(key)? };
            if is_new && new_keys.insert(key) {
                new_arrivals.push(arrival);
            }
        }
        self.add_posts(&new_arrivals)?;
        self.change_graph(Graph::settle)?;
        for arrival in &mut arrivals {
            arrival.edition = self.graph.edition(&self.graph.node(arrival.article().key().short())?)?;
        }
        let outcomes = self.store.commit(&arrivals, now());
        self.progress.mark = self.store.last_mark();
        // The articles are durable, so their sender must hear that, whatever comes of the rest.
        if let Err(error) = self.follow_commit(&arrivals, outcomes.as_deref().unwrap_or_default(), new_keys, may_repair)
        {
            tracing::warn!("editions are not up to date: {error}");
        }
        outcomes
    }

    /// Corrects the graph where the store did not simply take an article. `added` are the articles put into the graph.
    fn follow_commit(
        &mut self,
        arrivals: &[Arrival],
        outcomes: &[Outcome],
        added: BTreeSet<ShortKey>,
        may_repair: bool,
    ) -> Result<()> {
        let mut not_stored = added;
        let mut replaced = Vec::new();
        let mut offers = Vec::new();
        for (arrival, outcome) in arrivals.iter().zip(outcomes) {
            let key = arrival.article().key().short();
            match outcome {
                Outcome::Stored => {
                    not_stored.remove(&key);
                    // A new article is in the right edition. A repaired one has its old edition, which may be wrong now.
                    if !may_repair {
                        self.graph.touched.remove(&key);
                    }
                }
                Outcome::Preferred => replaced.push(key),
                _ => offers.push((key, arrival.origin().grade)),
            }
        }
        for key in replaced {
            self.follow(key)?;
        }
        self.change_graph(|graph| {
            for key in not_stored {
                graph.set(key, None)?;
            }
            graph.settle()
        })?;
        self.regrade(&offers)
    }

    /// A large batch is read on a second thread, while the graph takes what has been read.
    fn add_posts(&mut self, arrivals: &[&Arrival]) -> Result<()> {
        let policy = self.policy().clone();
        let read = |some: &[&Arrival]| -> Vec<_> {
            let post = |arrival: &Arrival| Post::of(arrival.article(), arrival.origin().grade, &policy);
            some.iter().map(|arrival| (arrival.article().key().short(), post(arrival))).collect()
        };
        let mut add = |posts: Vec<(ShortKey, Post)>| {
            self.change_graph(|graph| posts.into_iter().try_for_each(|(key, post)| graph.set(key, Some(post))))
        };
        if arrivals.len() < 4 * READ_AT_ONCE {
            return add(read(arrivals));
        }
        let (sender, posts) = mpsc::sync_channel(AT_ONCE / READ_AT_ONCE);
        thread::scope(|scope| {
            scope.spawn(move || arrivals.chunks(READ_AT_ONCE).try_for_each(|some| sender.send(read(some))));
            posts.into_iter().try_for_each(add)
        })
    }

    /// Raises the grade of held articles that a better source has offered. The best grade among its sources counts.
    pub(crate) fn regrade(&mut self, offers: &[(ShortKey, Grade)]) -> Result<()> {
        let mut better = BTreeMap::new();
        for &(key, grade) in offers {
            if self.view.find(key)?.is_some_and(|found| found.grade < grade) {
                let best = better.entry(key).or_insert(grade);
                *best = grade.max(*best);
            }
        }
        self.store.change(better.into_iter().map(|(key, grade)| Change::Grade(key, grade)).collect(), now())?;
        self.update()
    }

    pub(crate) fn rule(&mut self, subject: Subject, verdict: Option<Verdict>) -> Result<()> {
        let ruling = verdict.map(|verdict| Ruling { subject: subject.clone(), verdict, by: None });
        self.set_rulings(verdict::TOPIC, BTreeMap::from([(subject, ruling)]))
    }

    /// Makes these the verdicts of trusted members, in place of any before.
    pub(crate) fn trust(&mut self, rulings: Vec<Ruling>) -> Result<()> {
        let mut changes: BTreeMap<_, _> = rulings.into_iter().map(|new| (new.subject.clone(), Some(new))).collect();
        for (_, old) in self.store.facts::<Ruling>(verdict::TRUSTED_TOPIC)? {
            match changes.get(&old.subject) {
                Some(Some(new)) if *new == old => {
                    changes.remove(&old.subject);
                }
                Some(_) => {}
                None => {
                    changes.insert(old.subject, None);
                }
            }
        }
        if changes.is_empty() { Ok(()) } else { self.set_rulings(verdict::TRUSTED_TOPIC, changes) }
    }

    fn set_rulings(&mut self, topic: &'static str, rulings: BTreeMap<Subject, Option<Ruling>>) -> Result<()> {
        self.follow_verdicts()?;
        self.catch_up()?;
        let facts = rulings.iter().map(|(subject, ruling)| Change::fact(topic, subject, ruling.as_ref()));
        self.store.change(facts.collect(), now())?;
        // An author's articles can be looked up. For an address or a site, all must be gone through.
        if rulings.keys().all(|subject| matches!(subject, Subject::Author(_))) {
            let verdicts = Verdicts::load(&self.store)?;
            let keys = rulings.keys().map(|author| self.graph.articles_of(author.id(), None));
            let keys = keys.collect::<Result<Vec<_>>>()?.concat();
            self.progress.verdicts = verdicts.fingerprint;
            self.graph.verdicts = verdicts;
            self.reconsider(&keys)?;
            self.has_unsaved_sweep = true;
        }
        self.follow_verdicts()?;
        self.update()
    }

    /// What [`take_over`](Self::take_over) would move.
    pub(crate) fn shifts(&mut self) -> Result<Shifts> {
        let mut shifts = BTreeMap::new();
        self.for_all(|curator, keys| {
            for (key, from, to) in curator.misplaced(keys)? {
                let shift = shifts.entry((from, to)).or_insert(Shift { from, to, articles: 0, examples: Vec::new() });
                shift.articles += 1;
                if shift.examples.len() < EXAMPLES {
                    shift.examples.extend(title(&curator.view, key)?);
                }
            }
            Ok(())
        })?;
        Ok(shifts.into_values().collect())
    }

    fn check_whole(&self) -> Result<()> {
        if self.is_torn { Err(Error::Index("curation missed a change".into())) } else { Ok(()) }
    }

    fn change_graph(&mut self, change: impl FnOnce(&mut Graph) -> Result<()>) -> Result<()> {
        self.check_whole()?;
        // The flag is set first, so that it also stays set after a panic.
        self.is_torn = true;
        change(&mut self.graph)?;
        self.is_torn = false;
        Ok(())
    }

    fn reconsider(&mut self, keys: &[ShortKey]) -> Result<()> {
        for &key in keys {
            self.graph.reconsider(key);
        }
        self.change_graph(Graph::settle)
    }

    fn follow_verdicts(&mut self) -> Result<()> {
        self.graph.verdicts = Verdicts::load(&self.store)?;
        if self.progress.verdicts != self.graph.verdicts.fingerprint {
            // This fingerprint matches no set of verdicts, so the work is done again if it is interrupted.
            self.progress.verdicts = Some(Id::of("verdicts", "changing"));
            self.for_all(|curator, keys| {
                curator.reconsider(keys)?;
                curator.relieve()
            })?;
            self.progress.verdicts = self.graph.verdicts.fingerprint;
            self.has_unsaved_sweep = true;
        }
        Ok(())
    }

    fn catch_up(&mut self) -> Result<()> {
        let mut follower = Follower::after(self.progress.mark);
        while let Some(changes) = follower.next_changes(&self.store, AT_ONCE)? {
            let keys: BTreeSet<_> = changes.into_iter().map(|(_, key)| key).collect();
            for key in keys {
                self.follow(key)?;
            }
            self.change_graph(Graph::settle)?;
            self.progress.mark = follower.position();
            self.relieve()?;
        }
        self.progress.mark = follower.position();
        Ok(())
    }

    /// Makes the graph agree with the store about one article.
    fn follow(&mut self, key: ShortKey) -> Result<()> {
        let seen_up_to = self.progress.mark;
        // Another text may have been preferred, or have come after a cancel.
        let is_same_text = |found: &Found| !found.is_replaced && found.arrival <= seen_up_to;
        let post = match (self.view.find(key)?, self.graph.node(key)?.post) {
            (None, None) => return Ok(()),
            // An expired article stays as evidence. Otherwise the last copies of a flood would pass for ordinary articles.
            (None, Some(_)) if matches!(self.store.fate(key)?, Fate::Expired | Fate::Damaged) => return Ok(()),
            (None, Some(_)) => None,
            (Some(found), Some(post)) if found.grade == post.grade && is_same_text(&found) => {
                self.graph.touched.insert(key);
                return Ok(());
            }
            (Some(found), Some(post)) if is_same_text(&found) => Some(Post { grade: found.grade, ..post }),
            (Some(found), _) => match self.view.read(found.handle) {
                Err(Error::Damaged(_)) => return Ok(()),
                stored => {
                    Article::parse(stored?.bytes).ok().map(|article| Post::of(&article, found.grade, self.policy()))
                }
            },
        };
        self.change_graph(|graph| graph.set(key, post))
    }

    fn for_all(&mut self, mut work: impl FnMut(&mut Self, &[ShortKey]) -> Result<()>) -> Result<()> {
        let mut from = Vec::new();
        loop {
            let rows = self.graph.table.scan::<Node>(NODE, &from).take(AT_ONCE).collect::<Result<Vec<_>>>()?;
            let Some((last, _)) = rows.last() else { return Ok(()) };
            from = [last, &[0][..]].concat();
            work(self, &rows.iter().filter_map(|(row, _)| key_ending(row)).collect::<Vec<_>>())?;
        }
    }

    /// Those of the articles that are in the wrong edition, each with the edition that it is in and the one it belongs in.
    fn misplaced(&self, keys: &[ShortKey]) -> Result<Vec<(ShortKey, Edition, Edition)>> {
        let mut misplaced = Vec::new();
        for &key in keys {
            let node = self.graph.node(key)?;
            if let Some(found) = self.view.find(key)?.filter(|_| node.post.is_some()) {
                let due = self.graph.edition(&node)?;
                if due != found.edition {
                    misplaced.push(((found.day, found.handle), (key, found.edition, due)));
                }
            }
        }
        // Promoted articles draw their numbers oldest first.
        misplaced.sort_unstable();
        Ok(misplaced.into_iter().map(|(_, article)| article).collect())
    }

    fn move_articles(&self, keys: &[ShortKey]) -> Result<()> {
        self.store
            .change(self.misplaced(keys)?.into_iter().map(|(key, _, due)| Change::Move(key, due)).collect(), now())
    }

    /// Writes the graph's changes to disk if they take too much memory.
    fn relieve(&mut self) -> Result<()> {
        if self.graph.table.is_full() || self.graph.touched.len() > MAX_TOUCHED { self.flush() } else { Ok(()) }
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        if !self.graph.touched.is_empty() {
            // The table does not say which articles may need moving, so all of them will be looked at.
            self.progress.needs_sweep = true;
            self.graph.touched.clear();
        }
        self.graph.table.set(PROGRESS, Some(&self.progress));
        self.check_whole()?;
        self.graph.table.flush()?;
        self.has_unsaved_sweep = false;
        Ok(())
    }

    /// Closes the curator without writing what it has in memory.
    pub(crate) fn abandon(mut self) {
        self.is_torn = true;
    }
}

impl Drop for Curator {
    fn drop(&mut self) {
        if self.is_torn || self.graph.table.is_nearly_flushed() && !self.has_unsaved_sweep {
            return;
        }
        if let Err(error) = self.flush() {
            tracing::warn!("curation will catch up at the next start: {error}");
        }
    }
}
