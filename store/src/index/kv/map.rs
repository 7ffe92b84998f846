//! The map itself: the rows that are pending in memory, over the runs on disk.

use std::{iter, sync::Arc};

use byteview::ByteView;

use super::{
    filter::KeyHash,
    layout::Layouts,
    merge::{Merged, Order, Row, Source},
    pending::Pending,
    run::{BlockCache, RunScan},
    runs::Runs,
};
use crate::base::{
    error::{Error, Result, means_damage},
    place::Place,
    pool::Pool,
};

/// What a pending row costs in memory beyond its key and value.
const ROW_OVERHEAD_BYTES: usize = 96;

pub(crate) struct Kv {
    backing: Backing,
    layouts: Layouts,
    pending: Pending,
    pending_bytes: usize,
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
        Ok(Self { backing, pending: Pending::new(layouts.clone()), layouts, pending_bytes: 0 })
    }

    /// The runs on disk, which can be merged without access to the map. A map in memory has none.
    pub(crate) fn runs(&self) -> Option<&Arc<Runs>> {
        if let Backing::Disk { runs, .. } = &self.backing { Some(runs) } else { None }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<ByteView>> {
        check_length(key);
        if let Some(value) = self.pending.get(key) {
            return Ok(value.clone());
        }
        let Backing::Disk { runs, cache } = &self.backing else { return Ok(None) };
        let hash = KeyHash::of(key);
        for run in runs.newest_first().iter() {
            if let Some(value) = run.get(key, hash, cache)? {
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
        let mut pending =
            self.pending.range(first, last).map(|(key, value)| Row { key: key.clone(), value: value.clone() });
        let mut sources: Vec<Source<'a>> =
            vec![Box::new(move || Ok(if order == Order::Up { pending.next() } else { pending.next_back() }))];
        if let Backing::Disk { runs, cache } = &self.backing {
            for run in runs.newest_first().iter() {
                if let Some(mut scan) = RunScan::new(run, first, last, order, Some(cache)) {
                    sources.push(Box::new(move || scan.next_row()));
                }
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

    pub(crate) fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }

    /// Whether what is pending is quicker to work out again at the next start than to give a run of its own.
    pub(crate) fn is_nearly_flushed(&self) -> bool {
        self.pending_bytes < 256 << 10
    }

    /// Writes the pending changes as a run. It takes `&self` so that readers go on meanwhile.
    pub(crate) fn write_pending(&self) -> Result<()> {
        let Some(runs) = self.runs() else { return Ok(()) };
        let written = runs.add(|writer| {
            for (kind, rows) in self.pending.by_kind() {
                let mut section = writer.section(kind, self.layouts.of(kind), rows.len() as u64);
                for (key, value) in rows {
                    section.push(key, value.as_deref())?;
                }
                section.finish()?;
            }
            Ok(())
        });
        written.map_err(classify)
    }

    /// Frees the memory of the changes that [`write_pending`](Self::write_pending) has written.
    pub(crate) fn forget_pending(&mut self) {
        if self.runs().is_some() {
            self.pending.clear();
            self.pending_bytes = 0;
        }
    }
}

impl Drop for Kv {
    fn drop(&mut self) {
        if let Some(runs) = self.runs() {
            runs.close();
        }
    }
}
