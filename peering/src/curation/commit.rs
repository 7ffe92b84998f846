//! Commits new articles in the editions that they belong in.

use std::{
    collections::BTreeMap,
    panic,
    sync::{
        Arc,
        mpsc::{self, Receiver, SyncSender},
    },
    thread,
};

use compeer_protocol::{Edition, Grade, ShortKey, Time};
use compeer_store::{Arrival, Change, Error, Outcome, Result, Store};
use foldhash::{HashMap, HashMapExt};

use super::{
    curator::Curator,
    graph::Graph,
    post::Post,
    rows::{ArticleId, Coming},
};
use crate::base::{host::now, settings::curation::Policy};

/// Each part of a commit costs an `fsync`, so a commit is not split into parts with fewer articles than this.
const MIN_PART_ARTICLES: usize = 768;

/// What curation makes of one article's text. This is most of curation's work, and needs no lock.
pub(crate) struct Reading {
    post: Post,
    policy: Arc<Policy>,
}

impl Reading {
    pub(crate) fn of(arrival: &Arrival, policy: &Arc<Policy>) -> Self {
        Self { post: Post::of(arrival.article(), arrival.origin().grade, policy), policy: policy.clone() }
    }
}

/// What has become of the articles of a commit.
pub(crate) struct Committed {
    /// After a failure, only the first batches have outcomes. Nothing of the others is stored.
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) failure: Option<Error>,
}

/// The state of a commit while its parts are given their editions.
struct Placing {
    /// One for each article that is still to be placed. It is `None` if the store knows the article already.
    readings: std::vec::IntoIter<Option<Reading>>,
    arrived: Time,
    /// Whether an article may get back an old edition, in place of the one that it is given.
    may_repair: bool,
    /// The articles that have been put into the graph.
    added: HashMap<ShortKey, ArticleId>,
}

/// Splits articles into parts, only where a batch ends. There is always at least one part.
fn parts_of<'a>(mut arrivals: &'a mut [Arrival], batch_ends: &[usize]) -> Vec<&'a mut [Arrival]> {
    let mut parts = Vec::new();
    let mut start = 0;
    for &end in batch_ends {
        let length = end - start;
        if length >= MIN_PART_ARTICLES && arrivals.len() - length >= MIN_PART_ARTICLES {
            let (part, rest) = arrivals.split_at_mut(length);
            parts.push(part);
            arrivals = rest;
            start = end;
        }
    }
    parts.push(arrivals);
    parts
}

/// Stores the parts as they come, up to the first that fails.
fn store_each(store: &Store, parts: Receiver<Result<&[Arrival]>>, arrived: Time) -> Committed {
    let mut outcomes = Vec::new();
    for part in parts {
        match part.and_then(|arrivals| store.commit(arrivals, arrived)) {
            Ok(own) => outcomes.extend(own),
            Err(error) => return Committed { outcomes, failure: Some(error) },
        }
    }
    Committed { outcomes, failure: None }
}

impl Curator {
    /// Reads articles and commits them, for a caller that has a turn already.
    pub(crate) fn read_and_commit(&mut self, arrivals: Vec<Arrival>) -> Result<Vec<Outcome>> {
        let readings = arrivals.iter().map(|arrival| Reading::of(arrival, self.policy())).collect();
        let Committed { outcomes, failure } = self.commit(arrivals, readings, &[])?;
        match failure {
            Some(error) => Err(error),
            None => Ok(outcomes),
        }
    }

    /// Commits articles, each of which comes with its reading. Nothing else may change articles meanwhile.
    /// `batch_ends` says where each sender's batch ends. A batch is stored either whole or not at all.
    ///
    /// The older articles that this moves to other editions are left in the backlog.
    pub(crate) fn commit(
        &mut self,
        mut arrivals: Vec<Arrival>,
        readings: Vec<Reading>,
        batch_ends: &[usize],
    ) -> Result<Committed> {
        self.catch_up()?;
        let mut placing = Placing {
            readings: self.readings_of_new(&arrivals, readings)?.into_iter(),
            arrived: now(),
            may_repair: self.store.may_restore_numbers(),
            added: HashMap::with_capacity(arrivals.len()),
        };
        let committed = self.place_and_store(parts_of(&mut arrivals, batch_ends), &mut placing);
        self.progress.mark = self.store.last_mark();
        // The articles are durable, so their sender must hear that, whatever comes of the rest.
        if let Err(error) = self.follow_commit(&arrivals, &committed.outcomes, placing.added) {
            tracing::warn!("editions are not up to date: {error}");
        }
        Ok(committed)
    }

    fn readings_of_new(&self, arrivals: &[Arrival], readings: Vec<Reading>) -> Result<Vec<Option<Reading>>> {
        let mut of_new = Vec::with_capacity(readings.len());
        for (arrival, reading) in arrivals.iter().zip(readings) {
            let key = arrival.article().key().short();
            let is_new = if arrival.is_restored() { self.view.find(key)?.is_none() } else { !self.store.knows(key)? };
            of_new.push(is_new.then_some(reading));
        }
        Ok(of_new)
    }

    /// With several parts, a second thread stores each while the next are placed.
    fn place_and_store(&mut self, parts: Vec<&mut [Arrival]>, placing: &mut Placing) -> Committed {
        let store = self.store.clone();
        let arrived = placing.arrived;
        let (sender, receiver) = mpsc::sync_channel(parts.len());
        if parts.len() == 1 {
            self.place_each(parts, placing, sender);
            return store_each(&store, receiver, arrived);
        }
        thread::scope(|scope| {
            let storing = scope.spawn(|| store_each(&store, receiver, arrived));
            self.place_each(parts, placing, sender);
            storing.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    /// Places all parts, even after storing one has failed. Otherwise the graph would depend on the threads' timing.
    fn place_each<'a>(
        &mut self,
        parts: Vec<&'a mut [Arrival]>,
        placing: &mut Placing,
        placed: SyncSender<Result<&'a [Arrival]>>,
    ) {
        for part in parts {
            let result = self.change_graph(|graph| graph.place_new(part, placing));
            // The storing thread has gone if a part has failed.
            placed.send(result.map(|()| &*part)).ok();
            self.graph.tables.trim_caches();
        }
    }

    /// Corrects the graph where the store did not simply take an article. `added` are the articles put into the graph.
    fn follow_commit(
        &mut self,
        arrivals: &[Arrival],
        outcomes: &[Outcome],
        added: HashMap<ShortKey, ArticleId>,
    ) -> Result<()> {
        let mut not_stored = added;
        let mut replaced = Vec::new();
        let mut offers = Vec::new();
        for (arrival, outcome) in arrivals.iter().zip(outcomes) {
            let key = arrival.article().key().short();
            match outcome {
                Outcome::Stored => {
                    not_stored.remove(&key);
                }
                Outcome::Preferred => replaced.push(key),
                _ => offers.push((key, arrival.origin().grade)),
            }
        }
        for key in replaced {
            self.follow(key)?;
        }
        self.change_graph(|graph| {
            for key in BTreeMap::from_iter(not_stored).into_keys() {
                graph.remove(key)?;
            }
            graph.settle()
        })?;
        self.regrade(&offers)?;
        self.relieve()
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
        self.catch_up()
    }
}

impl Graph {
    /// Adds those of these articles that are new, and gives each article its edition.
    fn place_new(&mut self, arrivals: &mut [Arrival], placing: &mut Placing) -> Result<()> {
        let mut new = Vec::with_capacity(arrivals.len());
        for (arrival, reading) in arrivals.iter().zip(&mut placing.readings) {
            let key = arrival.article().key().short();
            let Some(reading) = reading.filter(|_| !placing.added.contains_key(&key)) else { continue };
            // Another policy may have been applied while the article waited.
            let is_current = Arc::ptr_eq(&reading.policy, &self.policy);
            let post = if is_current { reading.post } else { Reading::of(arrival, &self.policy).post };
            let id = self.set(key, post, Coming::of(arrival.origin(), placing.arrived))?;
            placing.added.insert(key, id);
            new.push(id);
        }
        self.settle_with_reprieves()?;
        for arrival in arrivals {
            let key = arrival.article().key().short();
            let id = if let Some(&id) = placing.added.get(&key) { Some(id) } else { self.tables.find(key)? };
            arrival.edition = match id {
                Some(id) => self.place(id)?,
                None => Edition::Raw,
            };
        }
        // A new article is now in the right edition. A repaired or returned one gets its old edition, which may be wrong.
        if !placing.may_repair {
            for id in new {
                self.touched.remove(&id);
            }
        }
        Ok(())
    }
}
