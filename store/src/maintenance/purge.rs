//! Erases an article's text from wherever a data directory may have it.

use std::collections::BTreeSet;

use compeer_protocol::{ArticleNumber, Key, ShortKey, Time};

use crate::{
    archive::event::Removal,
    base::{disk, error::Result, place::Place, position::Seq, quarantine::Quarantine},
    index::{groups::GroupId, rows::Traces, tables::NUMBERS},
    store::{change::Change, state::Store},
};

/// The topic of the facts about unfinished purges.
/// Each is named by an article's key, and lists the records found so far.
const PURGE: &str = "purge";

/// What finishing the purges has done.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Purged {
    /// How many records were erased from the packs.
    pub records: u64,
    /// How many files were deleted from `quarantine/` and `archive/damaged/`.
    pub files: u64,
    /// Whether the bucket keeps old versions of objects, which may still have the text.
    pub bucket_keeps_versions: bool,
}

impl Store {
    /// Removes an article, then erases it and its variants from the packs and the indexes.
    /// If that is interrupted, it is finished when the store is next opened.
    pub fn purge(&self, key: Key, now: Time) -> Result<()> {
        self.begin_purge(key, now)?;
        self.finish_purges(now).map(drop)
    }

    /// The quick part of a [`purge`](Self::purge):
    /// one write both removes the article and notes that it is to be erased.
    pub fn begin_purge(&self, key: Key, now: Time) -> Result<()> {
        let found_before: BTreeSet<Seq> = self.fact(PURGE, key)?.unwrap_or_default();
        self.change(vec![Change::Remove(key, Removal::Takedown), Change::fact(PURGE, key, Some(&found_before))], now)
    }

    /// Does the slow part of every purge that has been begun:
    /// erases the text from the packs, the indexes and the bucket.
    pub fn finish_purges(&self, now: Time) -> Result<Purged> {
        let purges = self.facts::<BTreeSet<Seq>>(PURGE)?;
        if purges.is_empty() || self.is_read_only() {
            return Ok(Purged::default());
        }
        self.seal()?;
        let mut keys = BTreeSet::new();
        let mut records = BTreeSet::new();
        // The index's rows that have had the text. If those of any article are unknown, this is `None`.
        let mut rows = Some(Vec::new());
        for (name, found_before) in &purges {
            let Ok(key) = name.parse::<Key>() else { continue };
            keys.insert(key.short());
            let traces = self.index.read().traces(key.short())?;
            records.extend(self.note_records(key, traces.as_ref(), found_before.clone(), now)?);
            match (&mut rows, traces) {
                (Some(rows), Some(traces)) => rows.extend(traces.numbers),
                _ => rows = None,
            }
        }
        self.erase_records(records.clone())?;
        // The damaged files are erased after the packs, since rewriting a damaged pack sets a copy of it aside.
        let files = self.archive.erase_damaged(&keys, &records)? + self.erase_from_quarantine(&keys)?;
        match rows {
            Some(numbers) => self.erase_overviews(&numbers)?,
            None => self.compact_index()?,
        }
        self.erase_from_search(&keys)?;
        while self.exchange()? {}
        self.change(purges.into_iter().map(|(name, _)| Change::fact(PURGE, name, None::<&()>)).collect(), now)?;
        Ok(Purged { records: records.len() as u64, files, bucket_keeps_versions: self.archive.keeps_versions() })
    }

    /// Finds all of an article's records, and keeps what must still be known once they are gone.
    /// Without its traces, that takes a search of every pack's table.
    fn note_records(
        &self,
        key: Key,
        traces: Option<&Traces>,
        mut records: BTreeSet<Seq>,
        now: Time,
    ) -> Result<BTreeSet<Seq>> {
        let mut changes = Vec::new();
        for (seq, numbers) in self.archive.records_of(key.short(), traces.map(|traces| &traces.records[..]))? {
            records.insert(seq);
            // A tombstone has only the numbers of the record that was served.
            changes.extend(numbers.0.into_iter().map(|(group, number)| Change::Reserve(group, number)));
        }
        changes.push(Change::fact(PURGE, key, Some(&records)));
        self.change(changes, now)?;
        Ok(records)
    }

    /// Erases from the index's files the overviews that were under these numbers.
    fn erase_overviews(&self, numbers: &[(GroupId, ArticleNumber)]) -> Result<()> {
        let keys: Vec<_> = numbers.iter().map(|&number| NUMBERS.key_bytes(number)[..].into()).collect();
        match self.flushed_runs()? {
            Some(runs) => runs.erase_old_values(&keys),
            None => Ok(()),
        }
    }

    fn erase_from_quarantine(&self, keys: &BTreeSet<ShortKey>) -> Result<u64> {
        let Place::Folder(tables) = &self.tables else { return Ok(0) };
        Quarantine::new(disk::folder_of(tables)).erase(keys)
    }

    /// Erases records, with one rewrite for each pack that has any of them.
    fn erase_records(&self, mut records: BTreeSet<Seq>) -> Result<()> {
        while let Some(&first) = records.first() {
            let (pack, _) = self.archive.pack_of(first)?;
            let later = records.split_off(&pack.end.max(first.next()));
            self.archive.erase(&records)?;
            records = later;
        }
        Ok(())
    }
}
