//! Commits new articles in the editions that they belong in.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{Edition, Grade, ShortKey, Time};
use compeer_store::{Arrival, Change, Outcome, Result};
use foldhash::{HashMap, HashMapExt};

use super::{
    curator::Curator,
    graph::Graph,
    post::Post,
    rows::{ArticleId, Coming},
};
use crate::base::{host::now, settings::curation::Policy};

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

impl Curator {
    /// Reads articles and commits them, for a caller that has a turn already.
    pub(crate) fn read_and_commit(&mut self, arrivals: Vec<Arrival>) -> Result<Vec<Outcome>> {
        let readings = arrivals.iter().map(|arrival| Reading::of(arrival, self.policy())).collect();
        self.commit(arrivals, readings)
    }

    /// Commits articles, each of which comes with its reading. Nothing else may change articles meanwhile.
    ///
    /// The older articles that this moves to other editions are left in the backlog.
    pub(crate) fn commit(&mut self, mut arrivals: Vec<Arrival>, readings: Vec<Reading>) -> Result<Vec<Outcome>> {
        self.catch_up()?;
        let may_repair = self.store.may_restore_numbers();
        let arrived = now();
        let added = self.add_new(&arrivals, readings, arrived)?;
        self.change_graph(Graph::settle_with_reprieves)?;
        for arrival in &mut arrivals {
            let key = arrival.article().key().short();
            let id = if let Some(&id) = added.get(&key) { Some(id) } else { self.graph.tables.find(key)? };
            arrival.edition = match id {
                Some(id) => self.graph.place(id)?,
                None => Edition::Raw,
            };
        }
        let outcomes = self.store.commit(&arrivals, arrived);
        self.progress.mark = self.store.last_mark();
        // The articles are durable, so their sender must hear that, whatever comes of the rest.
        if let Err(error) = self.follow_commit(&arrivals, outcomes.as_deref().unwrap_or_default(), added, may_repair) {
            tracing::warn!("editions are not up to date: {error}");
        }
        outcomes
    }

    /// Adds the articles that the store does not know to the graph.
    fn add_new(
        &mut self,
        arrivals: &[Arrival],
        readings: Vec<Reading>,
        arrived: Time,
    ) -> Result<HashMap<ShortKey, ArticleId>> {
        let mut added = HashMap::with_capacity(arrivals.len());
        for (arrival, reading) in arrivals.iter().zip(readings) {
            let key = arrival.article().key().short();
            let is_new = if arrival.is_restored() { self.view.find(key)?.is_none() } else { !self.store.knows(key)? };
            if !is_new || added.contains_key(&key) {
                continue;
            }
            // Another policy may have been applied while the article waited.
            let is_current = Arc::ptr_eq(&reading.policy, self.policy());
            let post = if is_current { reading.post } else { Reading::of(arrival, self.policy()).post };
            let coming = Coming::of(arrival.origin(), arrived);
            added.insert(key, self.change_graph(|graph| graph.set(key, post, coming))?);
        }
        Ok(added)
    }

    /// Corrects the graph where the store did not simply take an article. `added` are the articles put into the graph.
    fn follow_commit(
        &mut self,
        arrivals: &[Arrival],
        outcomes: &[Outcome],
        added: HashMap<ShortKey, ArticleId>,
        may_repair: bool,
    ) -> Result<()> {
        let mut not_stored = added;
        let mut replaced = Vec::new();
        let mut offers = Vec::new();
        for (arrival, outcome) in arrivals.iter().zip(outcomes) {
            let key = arrival.article().key().short();
            match outcome {
                Outcome::Stored => {
                    // A new article is in the right edition. A repaired or returned one has its old edition, which may be wrong now.
                    if let Some(id) = not_stored.remove(&key)
                        && !may_repair
                    {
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
