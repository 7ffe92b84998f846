//! Small things that save work, and whose loss costs only repeating it.

use std::{
    collections::BTreeMap,
    fs, io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use compeer_protocol::{
    ShortKey,
    mesh::NodeId,
    pyramid::{Cell, Tally},
    reconcile::Memory,
};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Result, Seq, Store, disk, index::rows::encode, place::Place};

/// The format's version is part of every key, so another version's rows are not seen.
const NOTE: &[u8] = b"1 note ";
const PEER: &[u8] = b"1 peer ";
/// The index's epoch, and the last record, that the other rows rely on. It sorts first, and so is cleared last.
const RELIES_ON: &[u8] = b"1 basis";

/// Kept in `ledger/`, and written within half a second.
pub(crate) struct Ledger {
    rows: Rows,
    epoch: AtomicU64,
}

enum Rows {
    Disk(sled::Db),
    Memory(Mutex<BTreeMap<Vec<u8>, Vec<u8>>>),
}

impl Rows {
    fn open(place: &Place) -> Result<Self> {
        let Place::Folder(folder) = place else { return Ok(Self::Memory(Mutex::default())) };
        let open = || sled::Config::new().path(folder).cache_capacity(4 << 20).open();
        Ok(Self::Disk(open().or_else(|error| {
            tracing::warn!("the ledger is unusable and starts afresh: {error}");
            disk::or_absent(fs::remove_dir_all(folder), folder)?;
            Result::Ok(open()?)
        })?))
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(match self {
            Self::Disk(rows) => rows.get(key)?.map(|value| value.to_vec()),
            Self::Memory(rows) => rows.lock().get(key).cloned(),
        })
    }

    fn insert(&self, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        match self {
            Self::Disk(rows) => drop(rows.insert(key, value)?),
            Self::Memory(rows) => drop(rows.lock().insert(key, value)),
        }
        Ok(())
    }

    /// The least key goes last.
    fn remove_all(&self, prefix: &[u8]) -> Result<()> {
        match self {
            Self::Disk(rows) => {
                rows.scan_prefix(prefix).keys().rev().try_for_each(|key| rows.remove(key?).map(drop))?
            }
            Self::Memory(rows) => {
                rows.lock().extract_if(prefix.to_vec()..[prefix, &[0xff]].concat(), |_, _| true).for_each(drop)
            }
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        if let Self::Disk(rows) = self {
            rows.flush()?;
        }
        Ok(())
    }
}

impl Ledger {
    /// Starts afresh if the archive has gone back, or the index was rebuilt.
    pub(crate) fn open(place: &Place, last: Seq, epoch: u64) -> Result<Self> {
        let rows = Rows::open(place)?;
        let relied_on = rows.get(RELIES_ON)?.map(|bytes| postcard::from_bytes::<(u64, Seq)>(&bytes));
        if relied_on.is_some_and(|relied_on| !relied_on.is_ok_and(|(old_epoch, seq)| old_epoch == epoch && seq <= last))
        {
            rows.remove_all(b"")?;
            rows.flush()?;
        }
        Ok(Self { rows, epoch: epoch.into() })
    }

    pub(crate) fn start_epoch(&self, epoch: u64) -> Result<()> {
        self.rows.remove_all(b"")?;
        self.epoch.store(epoch, Ordering::Relaxed);
        Ok(())
    }
}

impl Store {
    /// What [`set_note`](Self::set_note) kept, if it is still there.
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.ledger.rows.get(&[NOTE, name.as_bytes()].concat())?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Keeps a small value whose loss costs only repeated work. A restore or a new index forgets it.
    pub fn set_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(value).expect("a note has only text for keys");
        self.write_ledger([NOTE, name.as_bytes()].concat(), json)
    }

    /// Writes the notes now.
    pub fn flush_notes(&self) -> Result<()> {
        self.ledger.rows.flush()
    }

    fn write_ledger(&self, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        self.ledger
            .rows
            .insert(RELIES_ON.into(), encode(&(self.ledger.epoch.load(Ordering::Relaxed), self.last_seq())))?;
        self.ledger.rows.insert(key, value)
    }
}

/// What a node has learnt in pulling from one peer: settled cells, and articles that it refused.
pub struct PeerMemory {
    store: Arc<Store>,
    prefix: Vec<u8>,
}

impl PeerMemory {
    /// Forgets it all if it was learnt under other `terms`, or an article has since ceased to be known.
    pub fn open(store: Arc<Store>, peer: NodeId, terms: &impl Serialize) -> Result<Self> {
        let forgettings = store.index.read().progress.forgettings;
        let memory = Self { store, prefix: [PEER, peer.as_bytes()].concat() };
        let (rows, terms) = (memory.rows(), blake3::hash(&encode(&(forgettings, terms))).as_bytes()[..16].to_vec());
        if rows.get(&memory.prefix)?.is_none_or(|old| old != terms) {
            rows.remove_all(&memory.prefix)?;
            rows.insert(memory.prefix.clone(), terms)?;
        }
        Ok(memory)
    }

    fn rows(&self) -> &Rows {
        &self.store.ledger.rows
    }

    fn key(&self, kind: u8, value: &impl Serialize) -> Vec<u8> {
        [&self.prefix[..], &[kind], &encode(value)].concat()
    }

    /// Records cells with the peer's tally of each.
    pub fn settle(&self, cells: &[(Cell, Tally)]) -> Result<()> {
        cells.iter().try_for_each(|(cell, tally)| self.store.write_ledger(self.key(b'S', cell), encode(tally)))
    }

    /// Keeps an article from being asked of this peer again.
    pub fn refuse(&self, key: ShortKey) -> Result<()> {
        self.store.write_ledger(self.key(b'R', &key), Vec::new())
    }
}

impl Memory for PeerMemory {
    fn knows(&self, key: ShortKey) -> io::Result<bool> {
        Ok(self.store.knows(key)? || self.rows().get(&self.key(b'R', &key))?.is_some())
    }

    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>> {
        Ok(self.rows().get(&self.key(b'S', &cell))?.and_then(|bytes| postcard::from_bytes(&bytes).ok()))
    }
}
