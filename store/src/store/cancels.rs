//! Obeys a cancel or `Supersedes` whose key opens its target's lock, whichever of the two comes first.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use compeer_protocol::{Article, Edition, Key, Scope, ShortKey, Time, article::Lock};

use super::{arrival::Arrival, state::Store};
use crate::{
    archive::event::{Event, Removal},
    base::error::{Error, Result},
    index::{articles::Index, bar_id::BarId, rows::Known, tables::VACANCIES},
};

/// The tombstones that one batch of arrivals calls for.
#[derive(Default)]
struct Tombstones {
    /// The bars that the batch's own requests raise. The index has them only once those articles are committed.
    requested: BTreeMap<BarId, Removal>,
    events: BTreeMap<BarId, Event>,
}

impl Tombstones {
    /// Removes the target of an arrival's request, if that is held and bears a lock which the request opens.
    fn note_request(&mut self, index: &Index, arrival: &Arrival) -> Result<()> {
        let Some(request) = &arrival.digest.request else { return Ok(()) };
        if index.knows(arrival.article().key().short())? {
            return Ok(());
        }
        self.requested.extend(request.bars.iter().map(|&bar| (bar, request.reason)));
        let target = request.withdrawal.target.key();
        let Some(held) = index.held(target.short())? else { return Ok(()) };
        let mut opened = request.bars.iter().zip(&request.withdrawal.opens);
        match opened.find(|(bar, _)| held.locks.contains(bar)) {
            Some((&bar, lock)) => self.add(index, bar, target, request.reason, lock),
            None => Ok(()),
        }
    }

    /// Gives whether an arrival has been cancelled. If so, it plans a tombstone, which outlasts the cancelling article.
    fn note_target(&mut self, index: &Index, arrival: &Arrival) -> Result<bool> {
        let key = arrival.article().key();
        let content = arrival.digest.content;
        for (bar, lock) in BarId::of_locks(key.short(), &arrival.digest.locks).into_iter().zip(&arrival.digest.locks) {
            let reason = match (index.bar(bar)?, self.requested.get(&bar)) {
                (Some(known), _) if known.is_lasting => return Ok(true),
                (Some(known), _) => known.reason,
                (None, Some(&reason)) => reason,
                (None, None) => continue,
            };
            // A tombstone would also end another text that is held, or awaited after damage.
            let is_other_awaited = index.loss(key.short())?.is_some_and(|loss| loss.content != content);
            if !index.knows(key.short())? && !is_other_awaited {
                self.add(index, bar, key, reason, lock)?;
            }
            return Ok(true);
        }
        Ok(false)
    }

    fn add(&mut self, index: &Index, bar: BarId, key: Key, reason: Removal, lock: &Lock) -> Result<()> {
        self.events.insert(bar, index.tombstone(key, reason, Some(lock.to_string()))?);
        Ok(())
    }
}

impl Store {
    /// Removes what these articles cancel, and gives for each whether it has itself been cancelled.
    ///
    /// Commit the others next, with nothing in between. So a crash cannot leave a cancel stored but not obeyed.
    pub fn obey_cancels(&self, arrivals: &[Arrival], now: Time) -> Result<Vec<bool>> {
        let writer = &mut *self.writer.lock();
        self.prepare(writer)?;
        let mut tombstones = Tombstones::default();
        let mut are_cancelled = Vec::with_capacity(arrivals.len());
        {
            let index = self.index.read();
            for arrival in arrivals {
                tombstones.note_request(&index, arrival)?;
            }
            for arrival in arrivals {
                are_cancelled.push(tombstones.note_target(&index, arrival)?);
            }
        }
        self.journal(writer, tombstones.events.into_values().collect(), now)?;
        Ok(are_cancelled)
    }

    /// For each id whose served text has been cancelled, gives the oldest differing copy that has not been.
    ///
    /// Commit these copies before the articles that are `coming`, whose cancels count here already.
    pub fn successors(&self, coming: &[Arrival]) -> Result<Vec<Arrival>> {
        let requests = coming.iter().filter_map(|arrival| arrival.digest.request.as_ref());
        let requested: BTreeSet<_> = requests.flat_map(|request| request.bars.iter().copied()).collect();
        let vacant: Vec<ShortKey> = {
            let index = self.index.read();
            VACANCIES.scan_all(&index.kv).map(|row| row.map(|(key, ())| key)).collect::<Result<_>>()?
        };
        let mut successors = Vec::new();
        for key in vacant {
            match self.successor(key, &requested)? {
                Some(successor) => successors.push(successor),
                None => {
                    let _writing = self.writer.lock();
                    self.index.write().close_vacancy(key)?;
                }
            }
        }
        Ok(successors)
    }

    fn successor(&self, key: ShortKey, requested: &BTreeSet<BarId>) -> Result<Option<Arrival>> {
        if !matches!(self.index.read().known(key)?, Some(Known::Cancelled)) {
            return Ok(None);
        }
        let copies = self.index.read().copies(key)?;
        for (seq, content) in copies {
            let record = match self.archive.read(seq) {
                Err(Error::Damaged(_)) => continue,
                record => record?,
            };
            let Ok(article) = Article::parse(record.article) else { continue };
            let copy = Arrival::new(article, record.header.origin, Arc::new(Scope::of(Edition::Raw)));
            let is_requested = BarId::of_locks(key, &copy.digest.locks).iter().any(|bar| requested.contains(bar));
            if !is_requested && !self.index.read().is_cancelled(key, content, &copy.digest.locks)? {
                return Ok(Some(copy));
            }
        }
        Ok(None)
    }
}
