//! An ordered map on disk, with its latest changes in memory.
//!
//! The archive is already a log of every change, so these go to fjall as finished tables, past its
//! own log. That writes each row once, and a crash loses all changes since the last flush or none.

use std::{cmp::Ordering, iter, path::Path, sync::Arc, thread, time::Duration};

use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, Slice, config};

use super::pending::Pending;
use crate::base::{error::Result, place::Place, pool::Pool};

/// The size of fjall's cache, which fills only with use.
/// It holds the filters that intake needs, at ten million articles.
const CACHE_BYTES: u64 = 48 << 20;
const BLOCK_BYTES: u32 = 4 << 10;
/// What a row costs in memory beyond its key and value.
const ROW_OVERHEAD_BYTES: usize = 96;
/// Past this many tables that await merging, a flush waits, since every read must look in each.
const MAX_UNMERGED_TABLES: usize = 24;

/// Which way a scan goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// Lowest first.
    Up,
    /// Highest first.
    Down,
}

pub(crate) struct Kv {
    backing: Backing,
    pending: Pending,
    pending_bytes: usize,
}

enum Backing {
    Disk {
        keyspace: Keyspace,
        _database: Database,
    },
    /// In memory every row stays pending for good, and none counts towards a flush.
    Memory(Arc<Pool>),
}

impl Backing {
    fn open(folder: &Path) -> Result<Self> {
        let database = Database::builder(folder).cache_size(CACHE_BYTES).worker_threads(1).open()?;
        let keyspace = database.keyspace("rows", || {
            KeyspaceCreateOptions::default()
                .data_block_size_policy(config::BlockSizePolicy::all(BLOCK_BYTES))
                .data_block_hash_ratio_policy(config::HashRatioPolicy::all(1.33))
                .data_block_compression_policy(config::CompressionPolicy::all(CompressionType::Lz4))
                // A large table's whole filter is too much for the cache, and would be read anew for every key.
                .filter_block_partitioning_policy(config::PinningPolicy::all(true))
                .index_block_partitioning_policy(config::PinningPolicy::all(true))
        })?;
        Ok(Self::Disk { keyspace, _database: database })
    }
}

/// Panics if a key is too long. fjall would do so only once it wrote the key, and never in memory, where the
/// simulator and the fuzzer could not find the fault.
fn check_length(key: &[u8]) {
    assert!(key.len() <= usize::from(u16::MAX), "a key of the index has {} bytes", key.len());
}

impl Kv {
    /// Rows whose keys start with one of `hashed_kinds` are quicker to look up, and slower to scan.
    pub(crate) fn open(place: &Place, hashed_kinds: &'static [u8]) -> Result<Self> {
        let backing = match place {
            Place::Memory(pool) => Backing::Memory(pool.clone()),
            Place::Folder(folder) => {
                if !folder.exists() {
                    // fjall makes its unused log 64 MiB long, and trims it when it next opens.
                    Backing::open(folder)?;
                }
                Backing::open(folder)?
            }
        };
        Ok(Self { backing, pending: Pending::new(hashed_kinds), pending_bytes: 0 })
    }

    fn keyspace(&self) -> Option<&Keyspace> {
        if let Backing::Disk { keyspace, .. } = &self.backing { Some(keyspace) } else { None }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Result<Option<Slice>> {
        check_length(key);
        match (self.pending.get(key), self.keyspace()) {
            (None, Some(keyspace)) => Ok(keyspace.get(key)?),
            (value, _) => Ok(value.cloned().flatten()),
        }
    }

    /// Sets a row that other nodes of a simulation are likely to have too, so that they share its memory.
    pub(crate) fn set_common(&mut self, key: &[u8], value: Option<&[u8]>) {
        match (&self.backing, value) {
            (Backing::Memory(pool), Some(value)) => _ = self.pending.insert(pool.share(key), Some(pool.share(value))),
            _ => self.set(key, value),
        }
    }

    /// Sets a row. `None` deletes it.
    pub(crate) fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        check_length(key);
        let is_on_disk = self.keyspace().is_some();
        if !is_on_disk && value.is_none() {
            self.pending.remove(key);
            return;
        }
        let is_new = self.pending.insert(key.into(), value.map(Slice::from));
        if is_new && is_on_disk {
            self.pending_bytes += key.len() + value.map_or(0, <[u8]>::len) + ROW_OVERHEAD_BYTES;
        }
    }

    /// Gives the rows from `first` to `last`, inclusive.
    /// Both must start with the same byte, and `first` must not be the greater.
    pub(crate) fn range<'a>(
        &'a self,
        first: &[u8],
        last: &[u8],
        order: Order,
    ) -> impl Iterator<Item = Result<(Slice, Slice)>> + use<'a> {
        let mut pending = self.pending.range(first, last);
        let mut stored = self.keyspace().map(|keyspace| keyspace.range(first..=last)).into_iter().flatten();
        let is_up = order == Order::Up;
        let mut pending = iter::from_fn(move || if is_up { pending.next() } else { pending.next_back() }).peekable();
        let stored = iter::from_fn(move || if is_up { stored.next() } else { stored.next_back() });
        let mut stored = stored.map(|row| Ok(row.into_inner()?)).peekable();
        iter::from_fn(move || {
            loop {
                // The two sources are merged, and a pending row hides a stored one with the same key.
                let pending_comes = match (pending.peek(), stored.peek()) {
                    (Some((new, _)), Some(Ok((old, _)))) if is_up => (*new).cmp(old),
                    (Some((new, _)), Some(Ok((old, _)))) => old.cmp(new),
                    (Some(_), None) => Ordering::Less,
                    _ => Ordering::Greater,
                };
                match pending_comes {
                    Ordering::Greater => return stored.next(),
                    Ordering::Equal => drop(stored.next()),
                    Ordering::Less => {}
                }
                if let (key, Some(value)) = pending.next()? {
                    return Some(Ok((key.clone(), value.clone())));
                }
            }
        })
    }

    pub(crate) fn pending_bytes(&self) -> usize {
        self.pending_bytes
    }

    /// Whether what is pending is quicker to work out again at the next start than to give a table of its own.
    pub(crate) fn is_nearly_flushed(&self) -> bool {
        self.pending_bytes < 256 << 10
    }

    /// Rewrites every table, so that nothing deleted stays on the disk.
    pub(crate) fn drop_old_values(&self) -> Result<()> {
        // Old values are kept for as long as the version before might be read, so it takes a second round.
        for _ in 0..3 {
            self.write_pending_with(Some(b"\0compacted"))?;
            if let Some(keyspace) = self.keyspace() {
                keyspace.major_compact()?;
            }
        }
        Ok(())
    }

    /// Writes the pending changes. It takes `&self` so that readers go on meanwhile.
    pub(crate) fn write_pending(&self) -> Result<()> {
        self.write_pending_with(None)
    }

    /// `filler` is the key of an empty row to write too, so that a table is made even if nothing is pending.
    fn write_pending_with(&self, filler: Option<&[u8]>) -> Result<()> {
        let Some(keyspace) = self.keyspace() else { return Ok(()) };
        let mut ingestion = keyspace.start_ingestion()?;
        if let Some(key) = filler {
            ingestion.write(key, [])?;
        }
        for (key, value) in self.pending.all() {
            match value {
                Some(value) => ingestion.write(key.clone(), value.clone())?,
                None => ingestion.write_tombstone(key.clone())?,
            }
        }
        ingestion.finish()?;
        // Merging gets up to two seconds to catch up.
        for _ in 0..100 {
            if keyspace.l0_table_count() <= MAX_UNMERGED_TABLES {
                break;
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    pub(crate) fn forget_pending(&mut self) {
        if self.keyspace().is_some() {
            self.pending.clear();
            self.pending_bytes = 0;
        }
    }
}
