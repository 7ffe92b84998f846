//! A table for whatever a caller works out from the archive.

use std::fs;

use serde::{Serialize, de::DeserializeOwned};

use super::state::Store;
use crate::{
    base::{
        disk,
        error::{Error, Result},
        place::Place,
    },
    index::kv::{
        layout::{Layout, Layouts},
        map::Kv,
        order::Order,
        values::{decode, decode_series},
    },
};

/// An ordered map on disk. After a crash it is as it was at some [`flush`](Self::flush).
pub struct Derived(Kv);

/// How one kind of row in a [`Derived`] table is read.
#[derive(Debug, Clone, Copy)]
pub enum Access {
    /// The rows are looked up at random, and seldom scanned.
    LookedUp,
    /// The rows are numbered as they come, and mostly the latest are looked up. Nearly every lookup finds its row.
    Numbered,
    /// The rows are looked up, but seldom found once they are old.
    Recent,
    /// The rows form lists, which are scanned one at a time and are seldom empty. A list's name is the first bytes of
    /// its rows' keys.
    Scanned {
        /// The length of a list's name, with the kind.
        name_bytes: usize,
    },
    /// The rows form lists that are named in the same way, and are also looked up.
    ScannedAndLookedUp {
        /// The length of a list's name, with the kind.
        name_bytes: usize,
    },
}

impl Access {
    fn layout(self) -> Layout {
        match self {
            Self::LookedUp => Layout::LOOKED_UP,
            Self::Numbered => Layout::NUMBERED,
            Self::Recent => Layout::RECENT,
            Self::Scanned { name_bytes } => {
                Layout { list_name_bytes: Some(name_bytes), is_mostly_found: true, ..Layout::SCANNED }
            }
            Self::ScannedAndLookedUp { name_bytes } => {
                Layout { list_name_bytes: Some(name_bytes), ..Layout::MIXED_AND_ALIKE }
            }
        }
    }
}

impl Derived {
    /// Opens or creates a table beside a store's index.
    /// If it is corrupt, or was made for another `version`, it starts empty.
    ///
    /// Rows whose keys start with one of `hashed_kinds` are laid out for [`Access::LookedUp`].
    pub fn open(store: &Store, name: &str, version: &[u8], hashed_kinds: &'static [u8]) -> Result<Self> {
        Self::open_for(store, name, version, hashed_kinds.iter().map(|&kind| (kind, Access::LookedUp)))
    }

    /// Does what [`open`](Self::open) does. Each kind of row, which is the first byte of its keys, is laid out for the
    /// access that it is listed with. Changing that needs another `version`.
    pub fn open_for(
        store: &Store,
        name: &str,
        version: &[u8],
        kinds: impl Iterator<Item = (u8, Access)>,
    ) -> Result<Self> {
        const VERSION: &[u8] = b"\0version";
        let place = store.tables.join(name);
        let layouts = Layouts::new(kinds.map(|(kind, access)| (kind, access.layout())));
        match Kv::open(&place, layouts.clone()).and_then(|kv| Ok((kv.get(VERSION)?, kv))) {
            Ok((Some(found), kv)) if *found == *version => return Ok(Self::within_limit(kv, store)),
            Ok((_, outdated)) => drop(outdated),
            Err(Error::Index(cause)) => tracing::warn!("the table {name} is being rebuilt: {cause}"),
            Err(passing) => return Err(passing),
        }
        place.discard()?;
        let mut kv = Kv::open(&place, layouts.clone())?;
        kv.set(VERSION, Some(version));
        let mut table = Self::within_limit(kv, store);
        table.flush()?;
        Ok(table)
    }

    fn within_limit(kv: Kv, store: &Store) -> Self {
        kv.limit_merges(&store.allowance.merge_bytes);
        Self(kv)
    }

    /// Deletes the tables whose names start with `prefix`, except the one called `name`.
    pub fn discard_others(store: &Store, name: &str, prefix: &str) -> Result<()> {
        let Place::Folder(folder) = &store.tables else { return Ok(()) };
        let Ok(entries) = fs::read_dir(folder) else { return Ok(()) };
        let tables: Vec<_> = entries.flatten().collect();
        for table in tables {
            if table.file_name().to_string_lossy().starts_with(prefix) && table.file_name() != name {
                disk::discard_folder(&table.path())?;
            }
        }
        Ok(())
    }

    /// The value under a key.
    pub fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.0.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    /// Sets the value under a key, or with `None` deletes it. Keys must not start with a zero byte.
    pub fn set(&mut self, key: &[u8], value: Option<&impl Serialize>) {
        match value {
            Some(value) => self.0.encode_and_set(key, value),
            None => self.0.set(key, None),
        }
    }

    /// The values that [`set_series`](Self::set_series) has put under a key.
    pub fn get_series<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Vec<T>> {
        decode_series(&self.0.get(key)?.unwrap_or_default())
    }

    /// Puts a few values under a key, or with none deletes it. This takes a byte less than a list as the value.
    pub fn set_series(&mut self, key: &[u8], series: &[impl Serialize]) {
        self.0.set_series(key, series);
    }

    /// Scans the keys that start with `prefix`, from `prefix` + `from` on.
    /// Gives each without the prefix, with its value.
    pub fn scan<'a, T: DeserializeOwned>(
        &'a self,
        prefix: &[u8],
        from: &[u8],
    ) -> impl Iterator<Item = Result<(Vec<u8>, T)>> + use<'a, T> {
        let first = [prefix, from].concat();
        let last = [prefix, &[0xff; 64]].concat();
        let prefix_length = prefix.len();
        self.0
            .read_range(&first, &last, Order::Up, move |key, value| Ok((key[prefix_length..].to_vec(), decode(value)?)))
    }

    /// Whether enough has changed that memory should be freed by a flush.
    pub fn is_full(&self) -> bool {
        self.0.is_full()
    }

    /// Whether so little has changed that working it out again is quicker than a flush.
    pub fn is_nearly_flushed(&self) -> bool {
        self.0.is_nearly_flushed()
    }

    /// Writes all changes to disk.
    pub fn flush(&mut self) -> Result<()> {
        self.0.flush()
    }

    /// Has another thread write all changes to disk. If that fails, the next flush tries again and says so.
    pub fn flush_in_background(&mut self) -> Result<()> {
        self.0.flush_in_background()
    }

    /// Frees the memory of the changes that another thread has written, if it has ended.
    pub fn free_flushed(&mut self) -> Result<()> {
        if self.0.has_flush_ended() { self.0.forget_frozen() } else { Ok(()) }
    }
}
