//! Work on a whole store: erasing articles, and rebuilding the index.

use std::{collections::BTreeSet, fs};

use compeer_protocol::{Edition, Key, Time};

use crate::{
    Change, Order, Removal, Result, Seq, Store,
    archive::{Event, Frame},
    error::At,
    index::{
        Index,
        rows::{decode, key},
    },
    place::Place,
    recovery,
    store::INDEX,
};

/// Facts of purges that are not finished, by key: the records to erase.
const PURGE: &str = "purge";
const DRAFT: &str = "articles.new";

impl Store {
    /// Removes an article, then erases it and its variants from the packs and the index.
    /// If that is interrupted, it is finished when the store is next opened.
    pub fn purge(&self, key: Key, now: Time) -> Result<()> {
        self.change(vec![Change::Remove(key, Removal::Takedown)], now)?;
        let mut records = BTreeSet::new();
        // Only its tombstones still say where it is.
        for frame in self.archive.frames_after(0) {
            let named = |event| {
                if let Event::Remove { key: removed, seq, .. } = event
                    && removed == key
                {
                    seq
                } else {
                    None
                }
            };
            records.extend(frame?.events.into_iter().filter_map(named));
        }
        for row in self.index.read().kv.range(
            &key::variant(key.short(), [0; 16]),
            &key::variant(key.short(), [0xff; 16]),
            Order::Up,
        ) {
            records.insert(decode(&row?.1)?);
        }
        self.change(vec![Change::fact(PURGE, key, Some(&records))], now)?;
        self.finish_purges(now)
    }

    pub(crate) fn finish_purges(&self, now: Time) -> Result<()> {
        let purges = self.facts::<BTreeSet<Seq>>(PURGE)?;
        if purges.is_empty() {
            return Ok(());
        }
        self.seal()?;
        self.archive.erase(&purges.iter().flat_map(|(_, records)| records).copied().collect())?;
        {
            let _writing = self.writer.lock();
            Index::flush(&self.index)?;
            self.index.read().kv.drop_old_values()?;
        }
        self.change(purges.into_iter().map(|(name, _)| Change::fact(PURGE, name, None::<&()>)).collect(), now)
    }

    /// Rebuilds the index from the archive. Reading goes on meanwhile, and writing waits.
    pub fn reindex(&self, now: Time) -> Result<()> {
        let writer = &mut *self.writer.lock();
        let mut fresh = Index::create(&self.tables.join(DRAFT))?;
        // Open views know groups by their place. The counters cover numbers whose records have been lost.
        fresh.groups.carry_over(&self.index.read().groups);
        let mut fresh = recovery::catch_up(fresh, &*self.archive)?;
        if fresh.get_mut().progress.totals.articles(Edition::Raw) < self.totals().articles(Edition::Raw) {
            let (n, numbers) = (self.archive.last_frame() + 1, fresh.get_mut().groups.last_numbers());
            let events = vec![Event::Spent { numbers }];
            self.archive.append_frame(&Frame { n, after: self.last_seq(), time: now, events })?;
            // The old index is now a frame behind, and must take no more.
            writer.is_index_behind = true;
            fresh = recovery::catch_up(fresh.into_inner(), &*self.archive)?;
        }
        Index::flush(&fresh)?;

        let index = &mut *self.index.write();
        writer.is_index_behind = true;
        *index = fresh.into_inner();
        if let Place::Folder(folder) = &self.tables {
            // An index must be closed to be moved, so an empty one holds its place while the lock does.
            *index = Index::load(&Place::Memory(Default::default()))?;
            self.tables.join(INDEX).discard()?;
            fs::rename(folder.join(DRAFT), folder.join(INDEX)).at(folder)?;
            *index = Index::load(&self.tables.join(INDEX))?;
        }
        writer.is_index_behind = false;
        self.ledger.start_epoch(index.progress.epoch)
    }
}
