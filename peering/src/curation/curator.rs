//! Keeps a [`Graph`] level with the store, and the store's editions level with the graph.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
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
    graph::Graph,
    post::Post,
    rows::{Applied, ArticleId},
    tables::Tables,
    verdict::{self, Ruling, Verdict, Verdicts},
};
use crate::base::{host::now, settings::curation::Policy};

/// The version of curation's table. Raise it with any change to the rules or the rows, and the table is built again.
const VERSION: u32 = 2;
const TABLE_PREFIX: &str = "curation-";
const PROGRESS: &[u8] = b"progress";
const TOUCHED: &[u8] = b"touched";
const POLICY: (&str, &str) = ("curation", "policy");
const AT_ONCE: usize = 4096;
/// Once this many articles may need moving, it takes less memory to look at every article than to remember which.
const MAX_TOUCHED: usize = 500_000;
const READ_AT_ONCE: usize = 16;
const EXAMPLES: usize = 5;

/// How far the graph has come. An article that is in the wrong edition by this graph has changed after `mark`, or is
/// among the graph's touched articles, which are saved with this, unless `needs_sweep` is set.
#[derive(Serialize, Deserialize)]
struct Progress {
    mark: Mark,
    /// Any article's edition in the store may be out of date, so all must be looked at.
    needs_sweep: bool,
}

/// An article that is not in the edition that it belongs in.
struct Misplaced {
    id: ArticleId,
    found: Found,
    due: Edition,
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
    /// The subjects whose verdicts may have changed since their articles were last judged.
    unapplied_verdicts: BTreeSet<Id>,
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
        let tables = Tables::open(store, &Self::table_name(&policy), version.as_bytes())?;
        let progress = tables.disk.get(PROGRESS)?.unwrap_or(Progress { mark: Mark::default(), needs_sweep: true });
        let mut graph = Graph::new(tables, policy, Verdicts::default());
        graph.touched = graph.tables.disk.get(TOUCHED)?.unwrap_or_default();
        let mut curator = Self {
            graph,
            view: store.view(Scope::of(Edition::Raw)),
            store: store.clone(),
            progress,
            unapplied_verdicts: BTreeSet::new(),
            is_torn: false,
            has_unsaved_sweep: false,
        };
        curator.load_verdicts()?;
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
            self.store.change(vec![Change::fact(POLICY.0, POLICY.1, Some(self.policy()))], now())?;
        }
        Ok(())
    }

    /// Puts this curator's policy in force, and moves every article into the edition that it gives.
    pub(crate) fn take_over(&mut self) -> Result<()> {
        self.enact()?;
        // Verdicts may have been given since this curator was gathered.
        self.load_verdicts()?;
        self.update()?;
        Derived::discard_others(&self.store, &Self::table_name(self.policy()), TABLE_PREFIX)
    }

    /// Follows whatever has become of articles, and moves those whose edition has changed.
    pub(crate) fn update(&mut self) -> Result<()> {
        self.catch_up()?;
        if self.progress.needs_sweep {
            for ids in self.all_articles() {
                self.move_articles(ids.map(ArticleId))?;
            }
            self.progress.needs_sweep = false;
            self.has_unsaved_sweep = true;
        } else {
            self.move_articles(self.graph.touched.clone())?;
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
            arrival.edition = match self.graph.tables.find(arrival.article().key().short())? {
                Some(id) => self.graph.edition(id)?,
                None => Edition::Raw,
            };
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
                    if !may_repair && let Some(id) = self.graph.tables.find(key)? {
                        self.graph.touched.remove(&id);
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
                graph.remove(key)?;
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
            self.change_graph(|graph| posts.into_iter().try_for_each(|(key, post)| graph.set(key, post)))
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
        let facts = rulings.iter().map(|(subject, ruling)| Change::fact(topic, subject, ruling.as_ref()));
        self.store.change(facts.collect(), now())?;
        for (subject, ruling) in rulings {
            self.graph.verdicts.set(topic, subject.id(), ruling);
            self.note_verdicts_on(subject.id())?;
        }
        self.update()
    }

    /// What [`take_over`](Self::take_over) would move. This looks at every article, so that taking over need not.
    pub(crate) fn shifts(&mut self) -> Result<Shifts> {
        let mut shifts = BTreeMap::new();
        let mut to_move = BTreeSet::new();
        for ids in self.all_articles() {
            for Misplaced { id, found, due } in self.misplaced(ids.map(ArticleId))? {
                let empty = Shift { from: found.edition, to: due, articles: 0, examples: Vec::new() };
                let shift = shifts.entry((found.edition, due)).or_insert(empty);
                shift.articles += 1;
                if shift.examples.len() < EXAMPLES {
                    shift.examples.extend(title(&self.view, found.key)?);
                }
                if to_move.len() < MAX_TOUCHED {
                    to_move.insert(id);
                }
            }
        }
        self.progress.needs_sweep = to_move.len() == MAX_TOUCHED;
        self.graph.touched = to_move;
        self.has_unsaved_sweep = true;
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

    /// Reads all verdicts from the store, and notes those that the graph has not been judged by.
    fn load_verdicts(&mut self) -> Result<()> {
        self.graph.verdicts = Verdicts::load(&self.store)?;
        let tables = &mut self.graph.tables;
        let applied = tables.applied_verdicts.all(&mut tables.disk)?.into_iter().map(|(subject, _)| subject);
        let subjects: BTreeSet<_> = applied.chain(self.graph.verdicts.subjects()).collect();
        for subject in subjects {
            self.note_verdicts_on(subject)?;
        }
        Ok(())
    }

    fn note_verdicts_on(&mut self, subject: Id) -> Result<()> {
        let tables = &mut self.graph.tables;
        let applied = *tables.applied_verdicts.get(&tables.disk, subject)?;
        if applied != self.graph.verdicts.effects_on(subject) {
            tables.applied_verdicts.set(subject, Applied { is_unfinished: true, ..applied });
            self.unapplied_verdicts.insert(subject);
        }
        Ok(())
    }

    /// Judges again the articles that changed verdicts may be about, and no others.
    fn apply_verdicts(&mut self) -> Result<()> {
        while let Some(&subject) = self.unapplied_verdicts.first() {
            for author in self.graph.tables.authors_under(subject)? {
                for ids in self.graph.tables.articles_of(author)?.chunks(AT_ONCE) {
                    for &id in ids {
                        self.graph.reconsider(id);
                    }
                    self.change_graph(Graph::settle)?;
                    self.relieve()?;
                }
            }
            self.graph.tables.applied_verdicts.set(subject, self.graph.verdicts.effects_on(subject));
            self.unapplied_verdicts.remove(&subject);
        }
        Ok(())
    }

    /// Brings the graph level with the verdicts and the log.
    fn catch_up(&mut self) -> Result<()> {
        self.apply_verdicts()?;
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
        let id = self.graph.tables.find(key)?;
        let kept = match id {
            Some(id) => self.graph.tables.post(id)?.map(|post| (id, post.grade)),
            None => None,
        };
        let Some(found) = self.view.find(key)? else {
            // An expired article stays as evidence. Otherwise the last copies of a flood would pass for ordinary articles.
            if kept.is_none() || matches!(self.store.fate(key)?, Fate::Expired | Fate::Damaged) {
                return Ok(());
            }
            return self.change_graph(|graph| graph.remove(key));
        };
        // Another text may have been preferred, or have come after a cancel.
        let is_same_text = !found.is_replaced && found.arrival <= self.progress.mark;
        match kept.filter(|_| is_same_text) {
            Some((id, grade)) if grade == found.grade => {
                self.graph.touched.insert(id);
                Ok(())
            }
            Some((id, _)) => self.change_graph(|graph| graph.set_grade(id, found.grade)),
            None => self.read_into_graph(&found),
        }
    }

    fn read_into_graph(&mut self, found: &Found) -> Result<()> {
        let stored = match self.view.read(found.handle) {
            Err(Error::Damaged(_)) => return Ok(()),
            stored => stored?,
        };
        let Ok(article) = Article::parse(stored.bytes) else {
            return self.change_graph(|graph| graph.remove(found.key));
        };
        let post = Post::of(&article, found.grade, self.policy());
        self.change_graph(|graph| graph.set(found.key, post))
    }

    /// The numbers of all articles, in ranges that are small enough to be dealt with at once.
    fn all_articles(&self) -> impl Iterator<Item = Range<u64>> + use<> {
        let count = self.graph.tables.article_count();
        (0..count).step_by(MAX_TOUCHED).map(move |start| start..count.min(start + MAX_TOUCHED as u64))
    }

    /// An article as the store has it, if both the store and the graph have it.
    pub(super) fn find_in_store(&mut self, id: ArticleId) -> Result<Option<Found>> {
        if self.graph.tables.post(id)?.is_none() {
            return Ok(None);
        }
        self.view.find(self.graph.tables.node(id)?.key)
    }

    /// Those of the articles that are in the wrong edition, oldest first.
    fn misplaced(&mut self, ids: impl IntoIterator<Item = ArticleId>) -> Result<Vec<Misplaced>> {
        let mut misplaced = Vec::new();
        for id in ids {
            self.graph.tables.trim_caches();
            let Some(found) = self.find_in_store(id)? else { continue };
            let due = self.graph.edition(id)?;
            if due != found.edition {
                misplaced.push(Misplaced { id, found, due });
            }
        }
        misplaced.sort_unstable_by_key(|article| (article.found.day, article.found.handle));
        Ok(misplaced)
    }

    /// Promoted articles draw their numbers oldest first.
    fn move_articles(&mut self, ids: impl IntoIterator<Item = ArticleId>) -> Result<()> {
        for some in self.misplaced(ids)?.chunks(AT_ONCE) {
            self.store
                .change(some.iter().map(|article| Change::Move(article.found.key, article.due)).collect(), now())?;
        }
        Ok(())
    }

    /// Keeps the graph's memory within bounds.
    fn relieve(&mut self) -> Result<()> {
        if self.graph.touched.len() > MAX_TOUCHED {
            self.progress.needs_sweep = true;
            self.graph.touched.clear();
        }
        self.graph.tables.trim_caches();
        if self.graph.tables.disk.is_full() { self.flush() } else { Ok(()) }
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        // The graph's queues are not saved, so they must be empty.
        self.change_graph(Graph::settle)?;
        if self.progress.needs_sweep {
            self.graph.touched.clear();
        }
        let Graph { tables, touched, .. } = &mut self.graph;
        tables.write_back();
        tables.disk.set(PROGRESS, Some(&self.progress));
        tables.disk.set(TOUCHED, Some(touched));
        tables.disk.flush()?;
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
        self.graph.tables.write_back();
        let is_worth_saving = self.has_unsaved_sweep || !self.graph.tables.disk.is_nearly_flushed();
        if self.is_torn || !is_worth_saving {
            return;
        }
        if let Err(error) = self.flush() {
            tracing::warn!("curation will catch up at the next start: {error}");
        }
    }
}
