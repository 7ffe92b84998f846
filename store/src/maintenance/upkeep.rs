//! Work on a whole store: erasing what has expired, converting old packs, and keeping copies elsewhere.

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use crate::{
    archive::backup::{Backup, Copied},
    base::{
        advance::{Advance, report},
        error::Result,
        position::Seq,
    },
    index::{articles::Index, kv::runs::Runs, recovery, tables::EXPIRED_RECORDS},
    store::state::Store,
};

/// Unless it is urgent, a pack is written anew only once one record in this many has expired.
const EXPIRED_ONE_IN: u64 = 8;

impl Store {
    /// Rewrites the index, so that nothing deleted from it stays on the disk. Reading and writing go on meanwhile.
    pub(crate) fn compact_index(&self) -> Result<()> {
        match self.flushed_runs()? {
            Some(runs) => runs.merge_all(),
            None => Ok(()),
        }
    }

    /// Writes the index's pending changes, and gives its runs. An index in memory has none.
    pub(super) fn flushed_runs(&self) -> Result<Option<Arc<Runs>>> {
        let writer = self.writer.lock();
        writer.check_index()?;
        Index::flush(&self.index)?;
        Ok(self.index.read().kv.runs().cloned())
    }

    /// Erases expired and shed articles from the packs: all of them if that `is_urgent`, and else where it is worth the work.
    pub fn reclaim(&self, is_urgent: bool, advance: Advance<'_>) -> Result<()> {
        let has_erased = self.erase_expired(is_urgent, advance)?;
        if is_urgent && has_erased { self.compact_index() } else { Ok(()) }
    }

    /// Does what [`reclaim`](Self::reclaim) does, and shrinks the search index too, all within the limit on the size.
    pub fn give_back_room(&self, is_urgent: bool, advance: Advance<'_>) -> Result<()> {
        if is_urgent {
            self.seal()?;
        }
        let has_erased = self.erase_expired(is_urgent, advance)?;
        if !has_erased {
            return Ok(());
        }
        self.shrink_search(advance)?;
        // A data directory that is past its limit already can only get back under it this way.
        let is_past_limit = self.size_limit().is_some_and(|limit| self.used_bytes() > limit);
        if is_urgent && (is_past_limit || self.check_room_for_second_index().is_ok()) {
            self.compact_index()?;
        }
        Ok(())
    }

    /// Gives whether any record was erased.
    fn erase_expired(&self, is_urgent: bool, advance: Advance<'_>) -> Result<bool> {
        let mut next = Seq(0);
        let mut has_erased = false;
        while let Some(&first) = self.expired_records(next, Seq(u64::MAX), 1)?.first() {
            report(advance, first.0 as usize, self.last_seq().0 as usize)?;
            if is_urgent {
                let (_, is_sealed) = self.archive.pack_of(first)?;
                if !is_sealed {
                    self.seal()?;
                }
            }
            let (pack, is_sealed) = self.archive.pack_of(first)?;
            next = pack.end.max(first.next());
            let records = self.expired_records(first, Seq(next.0 - 1), usize::MAX)?;
            let is_worth_it = records.len() as u64 * EXPIRED_ONE_IN >= next.0 - pack.start.0;
            if is_sealed && (is_urgent || is_worth_it) {
                self.archive.erase(&records)?;
                let _writing = self.writer.lock();
                for &seq in &records {
                    EXPIRED_RECORDS.delete(&mut self.index.write().kv, seq);
                }
                has_erased = true;
            }
        }
        Ok(has_erased)
    }

    /// Gives up to `limit` records from `first` to `last` that have expired and are still to be erased.
    fn expired_records(&self, first: Seq, last: Seq, limit: usize) -> Result<BTreeSet<Seq>> {
        let index = self.index.read();
        EXPIRED_RECORDS.scan(&index.kv, first..=last).take(limit).map(|row| row.map(|(seq, ())| seq)).collect()
    }

    /// Rewrites the first pack of an older format from a record on. Gives where to go on, unless there was none.
    /// An archive with a bucket is not converted in this way.
    pub fn convert_next_pack(&self, from: Seq) -> Result<Option<Seq>> {
        self.archive.convert_next_pack(from)
    }

    /// Does one step of sending to the bucket or, on a read-only node, of fetching from it.
    /// Gives whether more steps are due.
    pub fn exchange(&self) -> Result<bool> {
        // Fetching deletes packs that have been superseded, which a rebuild of the index may still have to read.
        let _no_rebuild = if self.is_read_only() {
            let Some(guard) = self.reindexing.try_lock() else { return Ok(false) };
            Some(guard)
        } else {
            None
        };
        let is_more_due = self.archive.exchange()?;
        let writer = self.writer.lock();
        writer.check_index()?;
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

    /// Makes whatever waits for the bucket fail after `grace`, for a node that is stopping.
    /// The next start sends the rest.
    pub fn wind_down(&self, grace: Duration) {
        self.archive.wind_down(grace);
    }

    /// Why a full pack is still uncompressed, if sealing it has failed. That is tried again every five minutes.
    pub fn sealing_failure(&self) -> Option<String> {
        self.archive.sealing_failure()
    }

    /// Brings the archive of a backup up to date, while the store is in use.
    /// `checks_all` also reads what it has already.
    pub fn back_up(&self, folder: &Path, checks_all: bool, advance: Advance<'_>) -> Result<Copied> {
        let misses = |header: &_, article: &_| self.misses(header, article);
        self.archive.back_up(&Backup { to: &folder.join("archive"), checks_all, misses: &misses, advance })
    }
}
