//! Memos: values that a caller keeps in files of their own. They may be large, and outlast a rebuild of the index.
//!
//! A memo is in no backup, and a store in memory keeps none.

use serde::{Serialize, de::DeserializeOwned};

use super::state::Store;
use crate::{
    base::{disk, error::Result},
    index::kv::values::encode,
};

const FOLDER: &str = "memos";
/// A memo that starts otherwise is of another version, and counts as absent.
const FIRST_LINE: &[u8] = b"compeer-memo 1\n";

impl Store {
    /// The names of all memos.
    pub fn memo_names(&self) -> Result<Vec<String>> {
        match self.home().map(|home| home.join(FOLDER)) {
            Some(folder) if folder.is_dir() => disk::names_in(&folder),
            _ => Ok(Vec::new()),
        }
    }

    /// What [`set_memo`](Self::set_memo) kept under a name, unless it is absent or damaged.
    pub fn memo<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let Some(home) = self.home() else { return Ok(None) };
        let bytes = disk::read_if_present(&home.join(FOLDER).join(name))?.unwrap_or_default();
        let Some((checksum, value)) = bytes.strip_prefix(FIRST_LINE).and_then(<[u8]>::split_first_chunk) else {
            return Ok(None);
        };
        let is_sound = crc32fast::hash(value) == u32::from_be_bytes(*checksum);
        Ok(if is_sound { postcard::from_bytes(value).ok() } else { None })
    }

    /// Keeps a value durably, or with `None` forgets it. The name must be fit for a file.
    pub fn set_memo(&self, name: &str, value: Option<&impl Serialize>) -> Result<()> {
        let Some(folder) = self.home().map(|home| home.join(FOLDER)) else { return Ok(()) };
        let Some(value) = value.map(encode) else { return disk::remove(&folder.join(name)) };
        disk::make_folder(&folder)?;
        disk::write_whole(&folder.join(name), &[FIRST_LINE, &crc32fast::hash(&value).to_be_bytes(), &value].concat())
    }
}
