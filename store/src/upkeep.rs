//! Work on a whole store: erasing articles, rebuilding the index, and keeping copies elsewhere.

use std::{collections::BTreeSet, fs, path::Path};

use compeer_protocol::{Edition, Key, Time};
use parking_lot::RwLock;

use crate::{
    Advance, Change, Copied, Order, Removal, Result, Seq, Store,
    archive::{Backup, Event},
    error::At,
    index::{Index, rows::key},
    place::Place,
    recovery, report,
    store::INDEX,
};

/// Facts of purges that are not finished, by key: the records to erase.
const PURGE: &str = "purge";
/// Unless it is urgent, a pack is written anew only once one record in this many has expired.
const LITTER_SHARE: u64 = 8;
const DRAFT: &str = "articles.new";

impl Store {
    /// Removes an article, then erases it and its variants from the packs and the indexes.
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
        records.extend(self.index.read().copies(key.short())?.into_iter().map(|(seq, _)| seq));
        self.change(vec![Change::fact(PURGE, key, Some(&records))], now)?;
        self.reclaim(true, &|_, _| true)?;
        self.finish_purges(now)
    }

    pub(crate) fn finish_purges(&self, now: Time) -> Result<()> {
        let purges = self.facts::<BTreeSet<Seq>>(PURGE)?;
        if purges.is_empty() || self.is_read_only() {
            return Ok(());
        }
        self.seal()?;
        let mut records: BTreeSet<_> = purges.iter().flat_map(|(_, records)| records).copied().collect();
        while let Some(&first) = records.first() {
            let later = records.split_off(&self.archive.pack_of(first)?.0.end.max(first.next()));
            self.archive.erase(&std::mem::replace(&mut records, later))?;
        }
        self.compact_index()?;
        self.erase_from_search(purges.iter().filter_map(|(name, _)| name.parse().ok()))?;
        while self.exchange()? {}
        self.change(purges.into_iter().map(|(name, _)| Change::fact(PURGE, name, None::<&()>)).collect(), now)
    }

    fn compact_index(&self) -> Result<()> {
        let _writing = self.writer.lock();
        Index::flush(&self.index)?;
        self.index.read().kv.drop_old_values()
    }

    /// Erases expired articles from the packs: all of them if that `is_urgent`, and else where it is worth the work.
    pub fn reclaim(&self, is_urgent: bool, advance: Advance<'_>) -> Result<()> {
        let litter = |first: Seq, last: Seq, limit: usize| -> Result<BTreeSet<Seq>> {
            let index = self.index.read();
            let rows = index.kv.range(&key::litter(first), &key::litter(last), Order::Up).take(limit);
            rows.map(|row| Ok(key::seq_ending(&row?.0))).collect()
        };
        let (mut next, mut has_erased) = (Seq(0), false);
        while let Some(&first) = litter(next, Seq(u64::MAX), 1)?.first() {
            report(advance, first.0 as usize, self.last_seq().0 as usize)?;
            if is_urgent && !self.archive.pack_of(first)?.1 {
                self.seal()?;
            }
            let (pack, is_sealed) = self.archive.pack_of(first)?;
            next = pack.end.max(first.next());
            let records = litter(first, Seq(next.0 - 1), usize::MAX)?;
            if is_sealed && (is_urgent || records.len() as u64 * LITTER_SHARE >= next.0 - pack.start.0) {
                self.archive.erase(&records)?;
                let _writing = self.writer.lock();
                records.iter().for_each(|&seq| self.index.write().kv.set(&key::litter(seq), None));
                has_erased = true;
            }
        }
        if is_urgent && has_erased { self.compact_index() } else { Ok(()) }
    }

    /// Takes a step towards being level with the bucket, if there is one. Gives whether more are due.
    pub fn exchange(&self) -> Result<bool> {
        let is_more_due = self.archive.exchange()?;
        let _writing = self.writer.lock();
        let is_behind = self.is_read_only()
            && (self.last_seq() < self.archive.last_seq()
                || self.index.read().progress.frame < self.archive.last_frame());
        if is_behind {
            recovery::catch_up(&self.index, &*self.archive)?;
        }
        // The next start must not depend on packs that have left the disk.
        if is_more_due || is_behind {
            Index::flush(&self.index)?;
        }
        Ok(is_more_due)
    }

    /// Brings the archive of a backup up to date, while the store is in use. `checks_all` also reads what it has already.
    pub fn back_up(&self, folder: &Path, checks_all: bool, advance: Advance<'_>) -> Result<Copied> {
        let misses = |header: &_, article: &_| self.misses(header, article);
        self.archive.back_up(&Backup { to: &folder.join("archive"), checks_all, misses: &misses, advance })
    }

    /// Rebuilds the index from the archive. Reading goes on meanwhile, and writing waits.
    pub fn reindex(&self, now: Time) -> Result<()> {
        let writer = &mut *self.writer.lock();
        let mut fresh = Index::create(&self.tables.join(DRAFT))?;
        // Open views know groups by their place. The counters cover numbers whose records have been lost.
        fresh.groups.carry_over(&self.index.read().groups);
        fresh.progress.floor = self.index.read().progress.floor;
        let mut fresh = RwLock::new(fresh);
        recovery::catch_up(&fresh, &*self.archive)?;
        let has_lost = fresh.get_mut().progress.totals.articles(Edition::Raw) < self.totals().articles(Edition::Raw);
        if has_lost && !self.is_read_only() {
            let is_gone = |_, key| Ok(fresh.read().held(key)?.is_none());
            let mut frames = self.index.read().losses(Seq(1)..Seq(u64::MAX), is_gone)?;
            frames.push(vec![Event::Spent { numbers: fresh.get_mut().groups.last_numbers() }]);
            // The old index will be behind, and must take no more.
            writer.is_index_behind = true;
            recovery::append(&*self.archive, frames, self.last_seq(), now)?;
            recovery::catch_up(&fresh, &*self.archive)?;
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
