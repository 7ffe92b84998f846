//! Small things that save work, and whose loss costs only repeating it.

mod cancelled;

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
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

use crate::{Error, Result, Seq, Store, disk, error::means_damage, index::rows::encode, place::Place};

/// The format's version is part of every key, so another version's rows are not seen.
const NOTE: &[u8] = b"1 note ";
const PEER: &[u8] = b"1 peer ";
/// The index's epoch, and the last record, that the other rows rely on. It sorts first, and so is cleared last.
const RELIES_ON: &[u8] = b"1 basis";
/// Cells and refusals that are remembered of one peer. Further ones are compared, or asked for, again.
const MAX_ROWS_OF_A_PEER: u64 = 1_000_000;

/// Kept in `ledger/`, and written within half a second.
pub(crate) struct Ledger {
    rows: Rows,
    epoch: AtomicU64,
}

enum Rows {
    Disk { rows: sled::Db, folder: PathBuf },
    Memory(Mutex<BTreeMap<Vec<u8>, Vec<u8>>>),
}

impl Rows {
    /// Starts afresh only if the ledger is corrupt or of another version. One that is merely out of reach is left alone.
    fn open(place: &Place) -> Result<Self> {
        let Place::Folder(folder) = place else { return Ok(Self::Memory(Mutex::default())) };
        let config = || sled::Config::new().path(folder).cache_capacity(4 << 20);
        let mut opened = config().open();
        if let Err(error) = &opened
            && is_corruption(error)
        {
            tracing::warn!("the ledger is unusable and starts afresh: {error}");
            disk::discard_folder(folder)?;
            opened = config().open();
        }
        match opened {
            Ok(rows) => Ok(Self::Disk { rows, folder: folder.clone() }),
            Err(error) => {
                tracing::warn!("cannot open {folder:?}, so until the next start some work is done twice: {error}");
                Ok(Self::Memory(Mutex::default()))
            }
        }
    }

    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(match self {
            Self::Disk { rows, folder } => blame(rows.get(key), folder)?.map(|value| value.to_vec()),
            Self::Memory(rows) => rows.lock().get(key).cloned(),
        })
    }

    /// Gives whether the key is new.
    fn insert(&self, key: Vec<u8>, value: Vec<u8>) -> Result<bool> {
        Ok(match self {
            Self::Disk { rows, folder } => blame(rows.insert(key, value), folder)?.is_none(),
            Self::Memory(rows) => rows.lock().insert(key, value).is_none(),
        })
    }

    /// Gives whether the key was there.
    fn remove(&self, key: &[u8]) -> Result<bool> {
        Ok(match self {
            Self::Disk { rows, folder } => blame(rows.remove(key), folder)?.is_some(),
            Self::Memory(rows) => rows.lock().remove(key).is_some(),
        })
    }

    /// The least key goes last.
    fn remove_all(&self, prefix: &[u8]) -> Result<()> {
        match self {
            Self::Disk { rows, folder } => {
                blame(rows.scan_prefix(prefix).keys().rev().try_for_each(|key| rows.remove(key?).map(drop)), folder)?
            }
            Self::Memory(rows) => {
                rows.lock().extract_if(prefix.to_vec()..[prefix, &[0xff]].concat(), |_, _| true).for_each(drop)
            }
        }
        Ok(())
    }

    fn flush(&self) -> Result<()> {
        if let Self::Disk { rows, folder } = self {
            blame(rows.flush(), folder)?;
        }
        Ok(())
    }
}

fn is_corruption(error: &sled::Error) -> bool {
    match error {
        sled::Error::Io(cause) => means_damage(cause),
        _ => true,
    }
}

/// Deleting the ledger is advised only where it would help, and so not for a full disk.
fn blame<T>(result: sled::Result<T>, folder: &Path) -> Result<T> {
    result.map_err(|error| match (is_corruption(&error), error) {
        (false, sled::Error::Io(cause)) => Error::File { path: folder.to_owned(), cause },
        (_, error) => error.into(),
    })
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
        self.write_ledger([NOTE, name.as_bytes()].concat(), json).map(drop)
    }

    /// Writes the notes now.
    pub fn flush_notes(&self) -> Result<()> {
        self.ledger.rows.flush()
    }

    /// Gives whether the key is new.
    fn write_ledger(&self, key: Vec<u8>, value: Vec<u8>) -> Result<bool> {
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

    fn count_key(&self) -> Vec<u8> {
        self.key(b'N', &())
    }

    fn count(&self) -> Result<u64> {
        let bytes = self.rows().get(&self.count_key())?;
        Ok(bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default())
    }

    fn forget(&self, key: &[u8]) -> Result<()> {
        if self.rows().remove(key)? {
            self.rows().insert(self.count_key(), encode(&self.count()?.saturating_sub(1)))?;
        }
        Ok(())
    }

    /// The peer chooses these keys, so it has room for only so many.
    fn remember(&self, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        let count = self.count()?;
        if count >= MAX_ROWS_OF_A_PEER && self.rows().get(&key)?.is_none() {
            return Ok(());
        }
        let is_new = self.store.write_ledger(key, value)?;
        if is_new {
            self.rows().insert(self.count_key(), encode(&(count + 1)))?;
        }
        Ok(())
    }

    /// Records cells with the peer's tally of each.
    pub fn settle(&self, cells: &[(Cell, Tally)]) -> Result<()> {
        cells.iter().try_for_each(|(cell, tally)| self.remember(self.key(b'S', cell), encode(tally)))
    }

    /// Keeps an article from being asked of this peer again.
    pub fn refuse(&self, key: ShortKey) -> Result<()> {
        self.remember(self.key(b'R', &key), Vec::new())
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

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;
    use crate::tests::{NOW, key};

    #[test]
    fn one_peer_cannot_fill_the_ledger() {
        let store = Store::in_memory(&Arc::default(), NOW).unwrap();
        let [greedy, other] = [1, 2].map(|peer| PeerMemory::open(store.clone(), [peer; 32].into(), &"terms").unwrap());
        greedy.rows().insert(greedy.count_key(), encode(&(MAX_ROWS_OF_A_PEER - 2))).unwrap();
        for id in [1, 1, 2, 3] {
            greedy.refuse(key(id).short()).unwrap();
            other.refuse(key(id).short()).unwrap();
        }
        assert_eq!([1, 2, 3].map(|id| greedy.knows(key(id).short()).unwrap()), [true, true, false]);
        assert!(other.knows(key(3).short()).unwrap());
    }

    #[test]
    fn a_ledger_is_discarded_if_it_is_corrupt_but_not_if_it_is_busy() {
        let data = tempfile::tempdir().unwrap();
        let folder = data.path().join("ledger");
        let place = Place::Folder(folder.clone());
        let rows = Rows::open(&place).unwrap();
        rows.insert(b"kept".into(), Vec::new()).unwrap();
        rows.flush().unwrap();
        File::create(folder.join("witness")).unwrap();

        assert!(matches!(Rows::open(&place).unwrap(), Rows::Memory(_)));
        assert!(folder.join("witness").exists());

        let other = data.path().join("other");
        fs::create_dir(&other).unwrap();
        fs::write(other.join("conf"), "This is not how sled describes a database.").unwrap();
        assert!(matches!(Rows::open(&Place::Folder(other)).unwrap(), Rows::Disk { .. }));
    }
}
