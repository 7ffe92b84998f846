//! The map itself: the rows that are pending in memory, over the runs on disk.

use std::{
    iter,
    sync::{Arc, atomic::AtomicU64},
};

use byteview::ByteView;

use super::{
    block::Row,
    filter::KeyHash,
    frozen::Frozen,
    layout::Layouts,
    merge::{Merged, Order, Source},
    pending::Pending,
    run::RunScan,
    run_file::BlockCache,
    runs::Runs,
};
use crate::base::{
    error::{Error, Result, means_damage},
    place::Place,
    pool::Pool,
};

/// How much change is gathered in memory before it is written.
const FLUSH_BYTES: usize = 24 << 20;
/// What a pending row costs in memory beyond its key and value.
const ROW_OVERHEAD_BYTES: usize = 96;

pub(crate) struct Kv {
    backing: Backing,
    pending: Pending,
    pending_bytes: usize,
    /// These rows are older than the pending ones, and at least as new as any run's.
    frozen: Option<Frozen>,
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
                Backing::Disk { runs: Runs::open(folder, layouts.clone()).map_err(classify)?, cache: Arc::default() }
            }
        };
        Ok(Self { backing, pending: Pending::new(layouts), pending_bytes: 0, frozen: None })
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
        self.pending_bytes
    }

    /// The rows that are in memory, newest first.
    fn in_memory(&self) -> impl Iterator<Item = &Pending> {
        iter::once(&self.pending).chain(self.frozen.as_ref().map(|frozen| &*frozen.rows))
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<ByteView>> {
        check_length(key);
        if let Some(value) = self.in_memory().find_map(|rows| rows.get(key)) {
            return Ok(value.clone());
        }
        let Backing::Disk { runs, cache } = &self.backing else { return Ok(None) };
        let hash = KeyHash::of(key);
        for run in runs.newest_first().iter() {
            if let Some(value) = run.get(key, hash, Some(cache))? {
                return Ok(value);
            }
        }
        Ok(None)
    }

    /// Sets a row that other nodes of a simulation are likely to have too, so that they share its memory.
    pub(crate) fn set_common(&mut self, key: &[u8], value: Option<&[u8]>) {
        if let (Backing::Memory(pool), Some(value)) = (&self.backing, value) {
            self.pending.insert(pool.share(key), Some(pool.share(value)));
        } else {
            self.set(key, value);
        }
    }

    /// Sets a row. `None` deletes it.
    pub(crate) fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        check_length(key);
        let is_on_disk = self.runs().is_some();
        if !is_on_disk && value.is_none() {
            self.pending.remove(key);
            return;
        }
        let is_new = self.pending.insert(key.into(), value.map(ByteView::new));
        if is_new && is_on_disk {
            self.pending_bytes += key.len() + value.map_or(0, <[u8]>::len) + ROW_OVERHEAD_BYTES;
        }
    }

    /// Gives the keys and values from `first` to `last`, inclusive. It ends after an error.
    /// Both keys must be of one kind, and `first` must not be the greater.
    pub(crate) fn range<'a>(
        &'a self,
        first: &[u8],
        last: &[u8],
        order: Order,
    ) -> impl Iterator<Item = Result<(ByteView, ByteView)>> + use<'a> {
        let mut sources: Vec<Source<'a>> = Vec::new();
        for rows in self.in_memory() {
            let mut rows = rows.range(first, last).map(|(key, value)| Row { key: key.clone(), value: value.clone() });
            sources.push(Box::new(move || Ok(if order == Order::Up { rows.next() } else { rows.next_back() })));
        }
        if let Backing::Disk { runs, cache } = &self.backing {
            for run in runs.newest_first().iter() {
                let mut scan = RunScan::new(run, first, last, order, Some(cache));
                sources.push(Box::new(move || scan.next_row()));
            }
        }
        let mut rows = Merged::new(sources, order);
        iter::from_fn(move || {
            loop {
                match rows.next_row().transpose()? {
                    Ok(Row { key, value: Some(value) }) => return Some(Ok((key, value))),
                    Ok(Row { value: None, .. }) => {}
                    Err(error) => {
                        rows = Merged::new(Vec::new(), order);
                        return Some(Err(error));
                    }
                }
            }
        })
    }

    /// Whether so much has changed that it should be written.
    pub(crate) fn is_full(&self) -> bool {
        self.pending_bytes >= FLUSH_BYTES
    }

    /// Whether what is not on the disk is quicker to work out again at the next start than to give a run of its own.
    pub(crate) fn is_nearly_flushed(&self) -> bool {
        self.pending_bytes < 256 << 10 && self.frozen.is_none()
    }

    /// Sets the pending changes aside, to be written as one run. Call [`write_frozen`](Self::write_frozen) first, so
    /// that this need not wait for the changes before them.
    pub(crate) fn freeze(&mut self) -> Result<()> {
        self.forget_frozen()?;
        if let Some(runs) = self.runs().cloned() {
            self.frozen = Some(Frozen::new(self.pending.take(), runs));
            self.pending_bytes = 0;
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
