//! Tells a fault of the search index from a refusal by the operating system, for which the index is not to blame.

use std::io;

use super::catalogue::FOLDER;
use crate::{Error, Store, error::means_damage, place::Place};

impl Store {
    /// Leaves an [`Error::Search`] as that only if building the index anew would help.
    pub(super) fn blame(&self, error: Error) -> Error {
        let (Error::Search(message), Place::Folder(path)) = (&error, self.tables.join(FOLDER)) else { return error };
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
