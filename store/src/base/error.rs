//! The store's errors. Each says whether the machine, a file or the caller is at fault.

use std::{
    io,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;

use super::position::Seq;

/// What the store's functions return.
pub type Result<T> = std::result::Result<T, Error>;

/// Why the store cannot do something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused.
    #[error("{path:?}: {cause}")]
    File {
        /// The file or folder in question.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// Another process has the store open.
    #[error("{0:?} is in use by another process")]
    InUse(PathBuf),
    /// A file has a format version that is newer than this program.
    #[error("{0:?} was written by a newer version of Compeer: upgrade to open it")]
    Newer(PathBuf),
    /// The file `packs.list` names a pack that is not there.
    #[error("{0:?} is missing: restore it, or go on without its articles by deleting its line in packs.list")]
    MissingPack(PathBuf),
    /// A record fails its checksum.
    #[error("record {0} of the archive is damaged")]
    Damaged(Seq),
    /// A file fails its checksum, or cannot be understood.
    #[error("{0:?} is damaged: run `compeer verify`, or restore it")]
    DamagedFile(PathBuf),
    /// The bucket cannot be reached or has refused a request. Trying again later may work.
    #[error("the bucket cannot be used just now ({0}): check it, and [bucket] in compeer.toml")]
    Bucket(String),
    /// Some packs are only in a bucket, and no bucket is configured.
    #[error("part of the archive is in a bucket: put [bucket] back in compeer.toml, with keep_local to fetch it all")]
    NeedsBucket,
    /// A read-only node, which serves from another node's bucket, was asked to write.
    #[error("this node is read-only: do that on the node that writes to the bucket")]
    ReadOnly,
    /// What was asked would do harm, or cannot be done. The text says what to do.
    #[error("{0}")]
    Refused(String),
    /// The data directory is as large as its operator has pledged, which is this many bytes.
    #[error("this node has filled the {} that it pledged: see `compeer doctor`, or pledge more with `compeer keep`", ByteSize(*.0).display().si())]
    PledgeFull(u64),
    /// The members that keep what was asked for cannot be reached. The text is fit to be shown to any reader.
    #[error("{0}")]
    OutOfReach(String),
    /// The members that kept an article no longer have it, or no longer in the reader's edition.
    #[error("the members that kept the article no longer serve it")]
    Withdrawn,
    /// The caller has stopped the work, through its [`Advance`](super::advance::Advance) callback.
    #[error("it was interrupted")]
    Interrupted,
    /// The system keeps the index from being used, as when it is out of open files or space. The index is sound.
    #[error("the index cannot be used just now ({0}): mend that, and try again")]
    IndexUnavailable(String),
    /// The index is corrupt, or of another version.
    #[error("the index failed ({0}): restart, and if it happens again delete the folder index, which is then rebuilt")]
    Index(String),
    /// The search index cannot be read or written.
    #[error(
        "the search index failed ({0}): if it happens again, delete the folder index/search, which is then rebuilt"
    )]
    Search(String),
    /// The ledger cannot be read or written.
    #[error(
        "the ledger failed ({0}): stop the node and delete the folder ledger, which holds nothing of lasting value"
    )]
    Ledger(String),
}

impl Error {
    /// Makes an [`OutOfReach`](Self::OutOfReach) that names the first few of these parts of the archive.
    pub fn out_of_reach(parts: &[String]) -> Self {
        const MAX_NAMED: usize = 3;
        let more = if parts.len() > MAX_NAMED { "; and more" } else { "" };
        Self::OutOfReach(format!("out of reach just now: {}{more}", parts[..parts.len().min(MAX_NAMED)].join("; ")))
    }
}

/// Whether an error tells of a file that is missing, left over, cut short or garbled, and not of the machine.
pub(crate) fn means_damage(error: &io::Error) -> bool {
    use io::ErrorKind::*;
    // A database whose creation a power cut has interrupted is created again, and meets its own files.
    let is_left_over = matches!(error.kind(), AlreadyExists | DirectoryNotEmpty);
    is_left_over
        || matches!(error.kind(), InvalidData | InvalidInput | IsADirectory | NotADirectory | NotFound | UnexpectedEof)
}

impl From<tantivy::TantivyError> for Error {
    fn from(error: tantivy::TantivyError) -> Self {
        Self::Search(error.to_string())
    }
}

impl From<sled::Error> for Error {
    fn from(error: sled::Error) -> Self {
        Self::Ledger(error.to_string())
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Names the file in an error of the operating system.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::File { path: path.to_owned(), cause })
    }
}
