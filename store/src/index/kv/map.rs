//! The map itself: the rows that are pending in memory, over the runs on disk.

use std::{
    iter,
    sync::{Arc, atomic::AtomicU64},
};

use byteview::ByteView;
use serde::Serialize;

use super::{
    filter::KeyHash,
    frozen::Frozen,
    layout::{Layouts, kind_of},
    merge::{Merged, Source},
    order::Order,
    pending::{NewValue, Pending},
    run::{Run, RunScan},
    runs::Runs,
    section::BlockCache,
    values::{encode_onto, encode_series},
};
use crate::base::{
    error::{Error, Result, means_damage},
    place::Place,
    pool::Pool,
};

/// How much change is gathered in memory before it is written.
const FLUSH_BYTES: usize = 22 << 20;

pub(crate) struct Kv {
    backing: Backing,
    pending: Pending,
    /// These rows are older than the pending ones, and at least as new as any run's.
    frozen: Option<Frozen>,
    /// An empty buffer, which spares an allocation for each row that is set.
    room_for_value: Vec<u8>,
}

enum Backing {
    Disk {
        runs: Arc<Runs>,
        cache: Arc<BlockCache>,
    },
    /// In memory every row stays pending for good, and none counts towards a flush.
    Memory(Arc<Pool>),
}

/// Panics if a key is longer than any that a bounded input can lead to, so that the simulator and the fuzzer find that.
fn check_length(key: &[u8]) {
    assert!(key.len() <= usize::from(u16::MAX), "a key of the index has {} bytes", key.len());
}

/// Tells a damaged map, which is then rebuilt, from a machine that is short of space or open files.
fn classify(error: Error) -> Error {
    match error {
        Error::File { ref cause, .. } if means_damage(cause) => Error::Index(error.to_string()),
        Error::File { cause, .. } => Error::IndexUnavailable(cause.to_string()),
        other => other,
    }
}

impl Kv {
    pub(crate) fn open(place: &Place, layouts: Layouts) -> Result<Self> {
        let backing = match place {
            Place::Memory(pool) => Backing::Memory(pool.clone()),
            Place::Folder(folder) => {
                Backing::Disk { runs: Runs::open(folder, layouts).map_err(classify)?, cache: Arc::default() }
            }
        };
        Ok(Self { backing, pending: Pending::default(), frozen: None, room_for_value: Vec::new() })
    }

    /// The runs on disk, which can be merged without access to the map. A map in memory has none.
    pub(crate) fn runs(&self) -> Option<&Arc<Runs>> {
        if let Backing::Disk { runs, .. } = &self.backing { Some(runs) } else { None }
    }

    /// Keeps merges below a size, which may change later.
    pub(crate) fn limit_merges(&self, bytes: &Arc<AtomicU64>) {
        if let Some(runs) = self.runs() {
            runs.merge_limit.get_or_init(|| bytes.clone());
        }
    }

    /// How much memory the rows take that have not been written yet.
    pub(crate) fn pending_bytes(&self) -> usize {
        if self.runs().is_some() { self.pending.bytes() } else { 0 }
    }

    /// The rows that are in memory, newest first.
    fn in_memory(&self) -> impl Iterator<Item = &Pending> {
        iter::once(&self.pending).chain(self.frozen.as_ref().map(|frozen| &*frozen.rows))
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<ByteView>> {
        check_length(key);
        if let Some(value) = self.in_memory().find_map(|rows| rows.get(key)) {
            return Ok(value.map(ByteView::new));
        }
        let Backing::Disk { runs, cache } = &self.backing else { return Ok(None) };
        let is_filtered = runs.layouts.of(kind_of(key)).is_filtered;
        let hash = KeyHash::of(key);
        for section in runs.newest_first().iter().filter_map(|run| run.section_for(key)) {
            if (!is_filtered || section.may_have(hash))
                && let Some(value) = section.get(key, Some(cache))?
            {
                return Ok(value);
            }
        }
        Ok(None)
    }

    /// Sets a row that other nodes of a simulation are likely to have too, so that they share its memory.
    pub(crate) fn set_common(&mut self, key: &[u8], value: Option<&[u8]>) {
        if let (Backing::Memory(pool), Some(value)) = (&self.backing, value) {
            self.pending.set(key, NewValue::Shared(pool.share(value)));
        } else {
            self.set(key, value);
        }
    }

    /// Sets a row. `None` deletes it.
    pub(crate) fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        check_length(key);
        self.pending.set(key, value.map_or(NewValue::Deleted, NewValue::Own));
        if self.runs().is_none() {
            self.pending.tidy(kind_of(key));
        }
    }

    pub(crate) fn encode_and_set(&mut self, key: &[u8], value: &impl Serialize) {
        let mut bytes = encode_onto(std::mem::take(&mut self.room_for_value), value);
        self.set(key, Some(&bytes));
        bytes.clear();
        self.room_for_value = bytes;
    }

    /// Sets a row to a series of values, or deletes it if there are none.
    pub(crate) fn set_series(&mut self, key: &[u8], series: &[impl Serialize]) {
        let bytes = encode_series(series);
        self.set(key, (!series.is_empty()).then_some(&bytes));
    }

    /// Goes through the rows from `first` to `last`, inclusive, and lends each in turn.
    /// Both keys must be of one kind, and `first` must not be the greater.
    pub(crate) fn scan(&self, first: &[u8], last: &[u8], order: Order) -> Merged<'_> {
        let mut sources: Vec<_> =
            self.in_memory().flat_map(|rows| rows.range(first, last)).map(Source::pending).collect();
        if let Backing::Disk { runs, cache } = &self.backing {
            let only_list = runs.layouts.of(kind_of(first)).list_of(first).filter(|list| last.starts_with(list));
            let hash = only_list.map(KeyHash::of);
            let may_have_rows = |run: &&Arc<Run>| {
                run.sections_between(first, last).iter().any(|section| hash.is_none_or(|hash| section.may_have(hash)))
            };
            for run in runs.newest_first().iter().filter(may_have_rows) {
                sources.push(Source::Run(RunScan::new(run, first, last, order, Some(cache))));
            }
        }
        Merged::new(sources, order)
    }

    /// Does what [`scan`](Self::scan) does, and gives what `read` makes of each key and value.
    pub(crate) fn read_range<'a, T, Read: FnMut(&[u8], &[u8]) -> Result<T>>(
        &'a self,
        first: &[u8],
        last: &[u8],
        order: Order,
        mut read: Read,
    ) -> impl Iterator<Item = Result<T>> + use<'a, T, Read> {
        let mut rows = self.scan(first, last, order);
        iter::from_fn(move || Some(rows.next_existing().transpose()?.and_then(|(key, value)| read(key, value))))
    }

    /// Whether so much has changed that it should be written.
    pub(crate) fn is_full(&self) -> bool {
        self.pending_bytes() >= FLUSH_BYTES
    }

    /// Whether what is not on the disk is quicker to work out again at the next start than to give a run of its own.
    pub(crate) fn is_nearly_flushed(&self) -> bool {
        self.pending_bytes() < 256 << 10 && self.frozen.is_none()
    }

    /// Sets the pending changes aside, to be written as one run. Call [`write_frozen`](Self::write_frozen) first, so
    /// that this need not wait for the changes before them.
    pub(crate) fn freeze(&mut self) -> Result<()> {
        self.forget_frozen()?;
        if let Some(runs) = self.runs().cloned() {
            let next = if self.is_full() { self.pending.empty_like() } else { Pending::default() };
            self.frozen = Some(Frozen::new(std::mem::replace(&mut self.pending, next), runs));
        }
        Ok(())
    }

    /// Does what [`freeze`](Self::freeze) does, and has another thread write the changes.
    pub(crate) fn flush_in_background(&mut self) -> Result<()> {
        self.freeze()?;
        if let Some(frozen) = &mut self.frozen {
            frozen.begin_writing();
        }
        Ok(())
    }

    /// Returns once the frozen changes are on the disk. It takes `&self` so that readers go on meanwhile.
    pub(crate) fn write_frozen(&self) -> Result<()> {
        match &self.frozen {
            Some(frozen) => frozen.finish_writing().map_err(classify),
            None => Ok(()),
        }
    }

    /// Whether a flush in the background has ended, so that [`forget_frozen`](Self::forget_frozen) would not wait.
    pub(crate) fn has_flush_ended(&self) -> bool {
        self.frozen.as_ref().is_some_and(Frozen::has_thread_ended)
    }

    /// Frees the memory of the frozen changes, once they are on the disk.
    pub(crate) fn forget_frozen(&mut self) -> Result<()> {
        self.write_frozen()?;
        self.frozen = None;
        Ok(())
    }

    pub(crate) fn flush(&mut self) -> Result<()> {
        self.freeze()?;
        self.forget_frozen()
    }
}

impl Drop for Kv {
    fn drop(&mut self) {
        self.frozen = None;
        if let Some(runs) = self.runs() {
            runs.close();
        }
    }
}
