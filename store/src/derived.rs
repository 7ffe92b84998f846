//! A table for whatever a caller works out from the archive.

use std::{fs, path::Path};

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Order, Result, disk,
    index::{
        FLUSH_BYTES, Kv,
        rows::{decode, encode},
    },
};

/// An ordered map on disk. After a crash it is as it was at some [`flush`](Self::flush).
pub struct Derived(Kv);

impl Derived {
    /// Opens or creates one. If it is unreadable, or was made for another `version`, it starts empty.
    pub fn open(folder: &Path, version: &[u8]) -> Result<Self> {
        const VERSION: &[u8] = b"\0version";
        if let Some(kv) =
            Kv::open(folder).ok().filter(|kv| kv.get(VERSION).is_ok_and(|old| old.as_deref() == Some(version)))
        {
            return Ok(Self(kv));
        }
        disk::discard_folder(folder)?;
        let mut kv = Kv::open(folder)?;
        kv.set(VERSION, Some(version));
        let mut table = Self(kv);
        table.flush().map(|()| table)
    }

    /// Deletes those beside `folder` whose names start with `prefix`.
    pub fn discard_others(folder: &Path, prefix: &str) -> Result<()> {
        let siblings = folder.parent().and_then(|parent| fs::read_dir(parent).ok()).into_iter().flatten().flatten();
        let others =
            siblings.filter(|other| other.file_name().to_string_lossy().starts_with(prefix) && other.path() != folder);
        others.collect::<Vec<_>>().iter().try_for_each(|other| disk::discard_folder(&other.path()))
    }

    /// The value under a key.
    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.0.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    /// `None` deletes. Keys must not start with a zero byte.
    pub fn set(&mut self, key: &[u8], value: Option<&impl Serialize>) {
        self.0.set(key, value.map(encode).as_deref());
    }

    /// The rest of each key that starts with `prefix`, from `prefix` + `from` on, with its value.
    pub fn scan<'a, T: DeserializeOwned>(
        &'a self,
        prefix: &[u8],
        from: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, T)>> + use<'a, T> {
        let (rows, length) =
            (self.0.range(&[prefix, from].concat(), &[prefix, &[0xff; 64]].concat(), Order::Up), prefix.len());
        rows.map(move |row| row.and_then(|(key, value)| Ok((key[length..].to_vec(), decode(&value)?))))
    }

    /// Whether enough has changed that memory should be freed by a flush.
    pub fn is_full(&self) -> bool {
        self.0.pending_bytes() >= FLUSH_BYTES
    }

    /// Whether so little has changed that working it out again is quicker than a flush.
    pub fn is_nearly_flushed(&self) -> bool {
        self.0.is_nearly_flushed()
    }

    /// Writes the changes.
    pub fn flush(&mut self) -> Result<()> {
        self.0.write_pending().map(|()| self.0.forget_pending())
    }
}
