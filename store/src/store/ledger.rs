//! The ledger: small values that save work, and whose loss costs only repeating that work.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use parking_lot::Mutex;

use crate::{
    base::{
        disk,
        error::{Error, Result, means_damage},
        place::Place,
        position::Seq,
    },
    index::kv::values::encode,
};

/// Every key starts with the format's version, so another version's rows are not seen.
pub(super) const NOTE: &[u8] = b"1 note ";
pub(super) const PEER: &[u8] = b"1 peer ";
pub(super) const COPIES_OF_PEER: &[u8] = b"1 copies ";

/// This row has the index's epoch and the last record that the other rows rely on.
/// It sorts first, and so is cleared last.
const RELIES_ON: &[u8] = b"1 basis";

/// The ledger is kept in the folder `ledger/`. What is written reaches the disk within half a second.
pub(crate) struct Ledger {
    pub(super) rows: Rows,
    epoch: AtomicU64,
}

pub(super) enum Rows {
    Disk { rows: sled::Db, folder: PathBuf },
    Memory(Mutex<BTreeMap<Vec<u8>, Vec<u8>>>),
}

impl Rows {
    /// Opens the ledger, and replaces it with an empty one if it is corrupt or of another version.
    /// Any other failure, such as a lack of open files, is an error, and leaves the ledger as it is.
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

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(match self {
            Self::Disk { rows, folder } => blame(rows.get(key), folder)?.map(|value| value.to_vec()),
            Self::Memory(rows) => rows.lock().get(key).cloned(),
        })
    }

    /// Gives whether the key is new.
    pub(super) fn insert(&self, key: Vec<u8>, value: Vec<u8>) -> Result<bool> {
        Ok(match self {
            Self::Disk { rows, folder } => blame(rows.insert(key, value), folder)?.is_none(),
            Self::Memory(rows) => rows.lock().insert(key, value).is_none(),
        })
    }

    /// Gives whether the key was there.
    pub(super) fn remove(&self, key: &[u8]) -> Result<bool> {
        Ok(match self {
            Self::Disk { rows, folder } => blame(rows.remove(key), folder)?.is_some(),
            Self::Memory(rows) => rows.lock().remove(key).is_some(),
        })
    }

    /// Removes every row whose key starts with `prefix`, the lowest key last.
    pub(super) fn remove_all(&self, prefix: &[u8]) -> Result<()> {
        match self {
            Self::Disk { rows, folder } => {
                for key in rows.scan_prefix(prefix).keys().rev() {
                    let key = blame(key, folder)?;
                    blame(rows.remove(key), folder)?;
                }
            }
            Self::Memory(rows) => {
                let keys = prefix.to_vec()..[prefix, &[0xff]].concat();
                rows.lock().extract_if(keys, |_, _| true).for_each(drop);
            }
        }
        Ok(())
    }

    pub(super) fn flush(&self) -> Result<()> {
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

/// Converts an error of sled's. It advises deleting the ledger only where that would help, and so not for a full disk.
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
        if let Some(bytes) = rows.get(RELIES_ON)? {
            let relied_on = postcard::from_bytes::<(u64, Seq)>(&bytes);
            let still_holds = relied_on.is_ok_and(|(old_epoch, seq)| old_epoch == epoch && seq <= last);
            if !still_holds {
                rows.remove_all(b"")?;
                rows.flush()?;
            }
        }
        Ok(Self { rows, epoch: epoch.into() })
    }

    /// Writes a row that relies on the archive up to record `last`. Gives whether the key is new.
    pub(super) fn write(&self, key: Vec<u8>, value: Vec<u8>, last: Seq) -> Result<bool> {
        let epoch = self.epoch.load(Ordering::Relaxed);
        self.rows.insert(RELIES_ON.into(), encode(&(epoch, last)))?;
        self.rows.insert(key, value)
    }

    /// Empties the ledger, because the index has been rebuilt.
    pub(crate) fn start_epoch(&self, epoch: u64) -> Result<()> {
        self.rows.remove_all(b"")?;
        self.epoch.store(epoch, Ordering::Relaxed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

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
