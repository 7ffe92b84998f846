//! Work on a whole store: erasing articles, and rebuilding the index.

use std::{collections::BTreeSet, fs};

use compeer_protocol::{Edition, Key, Time};

use crate::{
    Change, Order, Removal, Result, Seq, Store,
    archive::{Event, Frame},
    disk,
    error::At,
    index::{
        Index,
        rows::{decode, key},
    },
    recovery,
};

/// Facts of purges that are not finished, by key: the records to erase.
const PURGE: &str = "purge";

impl Store {
    /// Removes an article, then erases it and its variants from the packs and the index.
    /// If that is interrupted, it is finished when the store is next opened.
    pub fn purge(&self, key: Key, now: Time) -> Result<()> {
        self.change(vec![Change::Remove(key, Removal::Takedown)], now)?;
        let mut records = BTreeSet::new();
        // Only its tombstones still say where it is.
        for frame in self.writer.lock().journal.frames_after(0) {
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
        self.sealer.erase(&purges.iter().flat_map(|(_, records)| records).copied().collect())?;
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
        let (folder, draft) = (self.index_folder(), self.index_folder().with_extension("new"));
        let mut fresh = Index::create(&draft)?;
        // Open views know groups by their place. The counters cover numbers whose records have been lost.
        fresh.groups.carry_over(&self.index.read().groups);
        let mut fresh = self.sealer.while_paused(|| recovery::catch_up(fresh, &self.packs, &writer.journal))?;
        if fresh.get_mut().progress.totals.articles(Edition::Raw) < self.totals().articles(Edition::Raw) {
            let numbers = fresh.get_mut().groups.last_numbers();
            writer.journal.append(&Frame {
                n: writer.journal.last_frame() + 1,
                after: self.last_seq(),
                time: now,
                events: vec![Event::Spent { numbers }],
            })?;
            // The old index is now a frame behind, and must take no more.
            writer.is_index_behind = true;
            fresh =
                self.sealer.while_paused(|| recovery::catch_up(fresh.into_inner(), &self.packs, &writer.journal))?;
        }
        Index::flush(&fresh)?;

        // An index must be closed to be moved, so a stand-in holds the place while the lock does.
        let stand_in = folder.with_extension("spare");
        let (spare, index) = (Index::create(&stand_in)?, &mut *self.index.write());
        drop(fresh);
        writer.is_index_behind = true;
        *index = spare;
        disk::discard_folder(&folder)?;
        fs::rename(&draft, &folder).at(&folder)?;
        *index = Index::load(&folder)?;
        writer.is_index_behind = false;
        disk::discard_folder(&stand_in)?;
        self.ledger.start_epoch(index.progress.epoch)
    }
}
