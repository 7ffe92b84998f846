//! Opens a store's search index when it is first needed, and tells its faults from those of the operating system.

use std::{
    collections::BTreeSet,
    io,
    path::Path,
    sync::{Arc, atomic::Ordering},
};

use compeer_protocol::ShortKey;

use super::state::Store;
use crate::{
    base::{
        error::{Error, Result, means_damage},
        place::Place,
    },
    index::search::catalogue::{Catalogue, FOLDER},
};

impl Store {
    /// The search index is made anew whenever this changes.
    pub(crate) fn search_epoch(&self) -> u64 {
        self.epoch() ^ self.charsets.load().fingerprint()
    }

    /// Gives the search index, and opens it if this is the first use.
    pub(crate) fn catalogue(&self) -> Result<Arc<Catalogue>> {
        let mut open = self.search.open.lock();
        if let Some(catalogue) = &*open {
            return Ok(catalogue.clone());
        }
        let opened = match self.tables.join(FOLDER) {
            Place::Memory(_) => Catalogue::create_in_memory(self.search_epoch()),
            Place::Folder(folder) => self.open_catalogue(&folder),
        };
        let catalogue = Arc::new(opened.map_err(|error| self.blame(error))?);
        *open = Some(catalogue.clone());
        Ok(catalogue)
    }

    /// Starts afresh if the search index is absent, corrupt or outdated, but not if it is merely out of reach.
    fn open_catalogue(&self, folder: &Path) -> Result<Catalogue> {
        match Catalogue::resume(folder, self.search_epoch(), self.last_mark()).map_err(|error| self.blame(error)) {
            Ok(Some(catalogue)) => Ok(catalogue),
            Ok(None) | Err(Error::Search(_)) => Catalogue::create(folder, self.search_epoch()),
            Err(error) => Err(error),
        }
    }

    /// Rewrites each segment of the search index that has had one of these articles.
    pub(crate) fn erase_from_search(&self, keys: &BTreeSet<ShortKey>) -> Result<()> {
        self.search.waiting_purges.fetch_add(1, Ordering::Relaxed);
        let _writing = self.search.writing.lock();
        self.search.waiting_purges.fetch_sub(1, Ordering::Relaxed);
        if matches!(self.tables.join(FOLDER), Place::Folder(folder) if !folder.exists()) {
            return Ok(());
        }
        self.catalogue()?.erase(keys).map_err(|error| self.blame(error))
    }

    /// Turns an [`Error::Search`] into an [`Error::File`] if the operating system caused it, as with a full disk.
    /// The former advises rebuilding the search index, which would not help then.
    pub(crate) fn blame(&self, error: Error) -> Error {
        let Error::Search(message) = &error else { return error };
        let Place::Folder(path) = self.tables.join(FOLDER) else { return error };
        match system_error_in(message) {
            Some(cause) if !means_damage(&cause) => Error::File { path, cause },
            _ => error,
        }
    }
}

/// Tantivy passes errors between its threads as text, written by `Display` or by `Debug`.
fn system_error_in(message: &str) -> Option<io::Error> {
    let (_, rest) = ["(os error ", "Os { code: "].into_iter().find_map(|start| message.split_once(start))?;
    let code = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    Some(io::Error::from_raw_os_error(code))
}

#[cfg(test)]
mod tests {
    use rustix::io::Errno;
    use tantivy::{TantivyError, directory::error::OpenWriteError};

    use super::*;

    #[test]
    fn a_full_disk_is_seen_however_tantivy_tells_of_it() {
        let full = || io::Error::from(Errno::NOSPC);
        let errors: [TantivyError; 3] = [
            full().into(),
            OpenWriteError::wrap_io_error(full(), "segment".into()).into(),
            TantivyError::ErrorInThread(format!("{:?}", TantivyError::from(full()))),
        ];
        for error in errors {
            assert_eq!(system_error_in(&error.to_string()).unwrap().kind(), io::ErrorKind::StorageFull, "{error}");
        }
        assert!(system_error_in(&TantivyError::Poisoned.to_string()).is_none());
    }
}
