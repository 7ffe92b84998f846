//! Where an import puts what is no article.

use std::{
    fmt, fs,
    path::{Path, PathBuf},
};

use crate::{Result, error::At};

/// The input still has the rest.
const MAX_KEPT_BYTES: usize = 256 << 10;

/// Something that could not be read as an article.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection {
    /// The file, followed by its name within any archive.
    pub file: String,
    /// Where it starts in that file, once unpacked.
    pub offset: u64,
    /// Why.
    pub reason: String,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, offset {}: {}", self.file, self.offset, self.reason)
    }
}

pub(super) struct Quarantine(PathBuf);

impl Quarantine {
    pub(super) fn new(data: &Path) -> Self {
        Self(data.join("quarantine"))
    }

    /// The file is named by its contents, so importing again adds nothing.
    pub(super) fn keep(&self, rejection: &Rejection, bytes: &[u8]) -> Result<()> {
        let Rejection { file, offset, reason } = rejection;
        let note = format!("File: {file:?}\nOffset: {offset}\nReason: {reason}\n\n");
        let contents = [note.as_bytes(), &bytes[..bytes.len().min(MAX_KEPT_BYTES)]].concat();
        let path = self.0.join(format!("{}.txt", &blake3::hash(&contents).to_hex()[..20]));
        fs::create_dir_all(&self.0).and_then(|()| fs::write(&path, contents)).at(&path)
    }
}
