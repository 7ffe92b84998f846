//! Keeps the data directory within the size that its operator has pledged.
//!
//! Articles are refused at 90% of the limit, and outlines at 96%. The rest is for work that writes a new file before it
//! deletes the old one, and packs and merges are kept small enough for that.

use std::{
    os::unix::fs::MetadataExt,
    path::Path,
    sync::atomic::Ordering,
    time::{Duration, Instant},
};

use compeer_protocol::{Edition, keeping::disk_cost};
use walkdir::WalkDir;

use super::{arrival::Arrival, state::Store};
use crate::base::{
    disk,
    error::{Error, Result},
    place::Place,
};

const ARTICLES_PERCENT: u64 = 90;
/// A node that takes no more articles must still serve its readers.
const OUTLINES_PERCENT: u64 = 96;
const PACKS_IN_LIMIT: u64 = 32;
const MERGES_IN_LIMIT: u64 = 32;
/// What an empty node takes, with room for its ledger to grow.
const FIXED_BYTES: u64 = 2 << 20;
/// Files also grow without commits, so an estimate is used for no longer than this.
const ESTIMATE_LIFETIME: Duration = Duration::from_secs(5);

impl Store {
    /// Sets or lifts the limit on the size of the data directory. It is not remembered.
    pub fn limit_size(&self, bytes: Option<u64>) {
        let limit = bytes.unwrap_or(u64::MAX);
        self.allowance.limit.store(limit, Ordering::Relaxed);
        self.allowance.merge_bytes.store(limit / MERGES_IN_LIMIT, Ordering::Relaxed);
        let runs = self.index.read().kv.runs().cloned();
        if let Some(runs) = runs {
            runs.keep_unfinished_below(limit / MERGES_IN_LIMIT);
        }
        self.archive.limit_packs(limit / PACKS_IN_LIMIT);
    }

    pub(crate) fn size_limit(&self) -> Option<u64> {
        Some(self.allowance.limit.load(Ordering::Relaxed)).filter(|&limit| limit < u64::MAX)
    }

    /// What the data directory takes even without articles.
    pub fn fixed_bytes(&self) -> u64 {
        if self.home().is_some() { FIXED_BYTES } else { 0 }
    }

    /// Measures the data directory. For a store in memory, this estimates what its articles would take.
    pub fn used_bytes(&self) -> u64 {
        let Some(home) = self.home() else {
            let progress = &self.index.read().progress;
            return disk_cost(progress.totals.articles(Edition::Raw) + progress.outlines, progress.totals.bytes);
        };
        // A file that is deleted meanwhile takes no room.
        let files = WalkDir::new(home).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
        files.map(|file| file.len().max(file.blocks() * 512)).sum()
    }

    /// What the data directory will take once the indexes have written all that is in the archive.
    pub fn foreseen_bytes(&self) -> u64 {
        if self.home().is_none() {
            return self.used_bytes();
        }
        // A row takes over twice as much in memory as on the disk, and curation has about as much to write.
        let unwritten = self.index.read().kv.pending_bytes() as u64 / 2;
        let bytes = self.search_bytes_to_come() + unwritten + self.used_bytes();
        *self.allowance.estimate.lock() = Some((Instant::now(), bytes));
        bytes
    }

    /// Fails if the size is limited, and the data directory has no room for this many more bytes of articles.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.check_room_within(ARTICLES_PERCENT, bytes)
    }

    fn check_room_within(&self, percent: u64, bytes: u64) -> Result<()> {
        let Some(limit) = self.size_limit() else { return Ok(()) };
        let fits = |size: u64| size + bytes <= limit / 100 * percent;
        let estimate = *self.allowance.estimate.lock();
        let is_clear = estimate.is_some_and(|(measured, size)| measured.elapsed() < ESTIMATE_LIFETIME && fits(size));
        if is_clear || fits(self.foreseen_bytes()) { Ok(()) } else { Err(Error::PledgeFull(limit)) }
    }

    /// Fails unless there is room for those of the arrivals that are new, and counts them as written.
    pub(super) fn take_room_for(&self, arrivals: &[Arrival]) -> Result<()> {
        if self.size_limit().is_none() {
            return Ok(());
        }
        let mut bytes = 0;
        for arrival in arrivals {
            let held = self.index.read().held(arrival.article.key().short())?;
            if held.is_none_or(|held| held.content != arrival.digest.content) {
                // The text lies uncompressed until its pack is sealed.
                let text_bytes = arrival.article.bytes().len() as u64;
                bytes += disk_cost(1, text_bytes) + text_bytes / 2;
            }
        }
        if bytes > 0 {
            let are_outlines = arrivals.iter().all(Arrival::is_outline);
            self.check_room_within(if are_outlines { OUTLINES_PERCENT } else { ARTICLES_PERCENT }, bytes)?;
        }
        if let Some((_, size)) = &mut *self.allowance.estimate.lock() {
            *size += bytes;
        }
        Ok(())
    }

    /// Fails if indexing the latest articles for search would take the data directory past its limit.
    pub(crate) fn check_room_for_search(&self) -> Result<()> {
        let Some(limit) = self.size_limit() else { return Ok(()) };
        // Room was taken for the last few articles when they came, and measuring for each would be slow.
        let is_much = self.search_bytes_to_come() > limit / 100;
        if is_much && self.foreseen_bytes() > limit { Err(Error::PledgeFull(limit)) } else { Ok(()) }
    }

    /// Fails if an index as large as the present one cannot be built beside it, within the limit.
    pub fn check_room_for_second_index(&self) -> Result<()> {
        let Some(limit) = self.size_limit() else { return Ok(()) };
        let index_bytes = self.index.read().kv.runs().map_or(0, |runs| runs.bytes());
        if self.used_bytes() + index_bytes > limit { Err(Error::PledgeFull(limit)) } else { Ok(()) }
    }

    /// The search index takes about a third of the size of the text.
    fn search_bytes_to_come(&self) -> u64 {
        let totals = self.totals();
        let held = totals.articles(Edition::Raw);
        let indexed = self.catalogue().map_or(0, |catalogue| catalogue.indexed().seq.0);
        let unindexed = self.last_seq().0.saturating_sub(indexed).min(held);
        totals.bytes / held.max(1) * unindexed / 3
    }

    pub(super) fn home(&self) -> Option<&Path> {
        if let Place::Folder(tables) = &self.tables { Some(disk::folder_of(tables)) } else { None }
    }
}
