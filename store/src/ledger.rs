//! Small things that save work, and whose loss costs only repeating it.

use std::{fs, io, path::Path, sync::Arc};

use compeer_protocol::{
    ShortKey,
    mesh::NodeId,
    pyramid::{Cell, Tally},
    reconcile::Memory,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Result, Seq, Store, disk, index::rows::encode};

/// The format's version is part of every key, so another version's rows are not seen.
const NOTE: &[u8] = b"1 note ";
const PEER: &[u8] = b"1 peer ";
/// The last record that the peers' rows rely on.
const RELIES_ON: &str = "relies on";

/// Kept in `ledger/`, and written within half a second.
pub struct Ledger(sled::Db);

impl Ledger {
    pub(crate) fn open(folder: &Path, last: Seq) -> Result<Self> {
        let open = || sled::Config::new().path(folder).cache_capacity(4 << 20).open();
        let ledger = Self(open().or_else(|error| {
            tracing::warn!("the ledger is unusable and starts afresh: {error}");
            disk::or_absent(fs::remove_dir_all(folder), folder)?;
            Result::Ok(open()?)
        })?);
        if ledger.note::<Seq>(RELIES_ON)? > Some(last) {
            ledger.0.clear()?;
            ledger.0.flush()?;
        }
        Ok(ledger)
    }

    /// What [`set_note`](Self::set_note) kept, if it is still there.
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        Ok(self.0.get([NOTE, name.as_bytes()].concat())?.and_then(|json| serde_json::from_slice(&json).ok()))
    }

    /// Writes it now.
    pub fn flush(&self) -> Result<()> {
        self.0.flush()?;
        Ok(())
    }

    /// Keeps a small value.
    pub fn set_note(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let json = serde_json::to_vec(value).expect("a note has only text for keys");
        self.0.insert([NOTE, name.as_bytes()].concat(), json)?;
        Ok(())
    }
}

/// What a node has learnt in pulling from one peer: settled cells, and articles that it refused.
pub struct PeerMemory {
    store: Arc<Store>,
    prefix: Vec<u8>,
}

impl PeerMemory {
    /// Forgets it all if it was learnt under other `terms`, or with another index.
    pub fn open(store: Arc<Store>, peer: NodeId, terms: &impl Serialize) -> Result<Self> {
        let memory = Self { store, prefix: [PEER, peer.as_bytes()].concat() };
        let (rows, terms) = (memory.rows(), encode(&(memory.store.index.read().progress.epoch, terms)));
        if rows.get(&memory.prefix)?.is_none_or(|old| old != terms) {
            // Backwards, so that the old terms go last.
            rows.scan_prefix(&memory.prefix).keys().rev().try_for_each(|key| rows.remove(key?).map(drop))?;
            rows.insert(&memory.prefix, terms)?;
        }
        Ok(memory)
    }

    fn rows(&self) -> &sled::Db {
        &self.store.ledger().0
    }

    fn key(&self, kind: u8, value: &impl Serialize) -> Vec<u8> {
        [&self.prefix[..], &[kind], &encode(value)].concat()
    }

    /// Records cells with the peer's tally of each.
    pub fn settle(&self, cells: &[(Cell, Tally)]) -> Result<()> {
        if !cells.is_empty() {
            self.store.ledger().set_note(RELIES_ON, &self.store.last_seq())?;
        }
        for (cell, tally) in cells {
            self.rows().insert(self.key(b'S', cell), encode(tally))?;
        }
        Ok(())
    }

    /// Keeps an article from being asked of this peer again.
    pub fn refuse(&self, key: ShortKey) -> Result<()> {
        self.rows().insert(self.key(b'R', &key), &[])?;
        Ok(())
    }
}

impl Memory for PeerMemory {
    fn knows(&self, key: ShortKey) -> io::Result<bool> {
        Ok(self.store.knows(key)? || self.rows().contains_key(self.key(b'R', &key))?)
    }

    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>> {
        Ok(self.rows().get(self.key(b'S', &cell))?.and_then(|bytes| postcard::from_bytes(&bytes).ok()))
    }
}
