//! The folder `quarantine/`, where an import puts whatever it cannot read as an article.

use std::{
    collections::BTreeSet,
    fmt, fs,
    path::{Path, PathBuf},
};

use compeer_protocol::{Article, ShortKey};

use super::{
    disk,
    error::{At, Result},
    traces::has_article,
};

/// Only this much of a rejected piece is kept, since the imported file still has all of it.
pub(crate) const MAX_KEPT_BYTES: usize = 256 << 10;

/// Something that could not be read as an article.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Rejection {
    /// The file, followed by its name within any archive.
    pub file: String,
    /// Where the rejected piece starts in that file, once the file is unpacked.
    pub offset: u64,
    /// Why the piece is not an article.
    pub reason: String,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, offset {}: {}", self.file, self.offset, self.reason)
    }
}

pub(crate) struct Quarantine(PathBuf);

impl Quarantine {
    pub(crate) fn new(data: &Path) -> Self {
        Self(data.join("quarantine"))
    }

    /// Saves a rejected piece with the reason. The file is named by its contents, so importing again adds nothing.
    pub(crate) fn keep(&self, rejection: &Rejection, bytes: &[u8]) -> Result<()> {
        let Rejection { file, offset, reason } = rejection;
        let note = format!("File: {file:?}\nOffset: {offset}\nReason: {reason}\n\n");
        let contents = [note.as_bytes(), &bytes[..bytes.len().min(MAX_KEPT_BYTES)]].concat();
        let path = self.0.join(format!("{}.txt", &blake3::hash(&contents).to_hex()[..20]));
        fs::create_dir_all(&self.0).and_then(|()| fs::write(&path, contents)).at(&path)
    }

    /// Deletes each quarantined file that holds one of these articles. Gives how many files it deleted.
    pub(crate) fn erase(&self, keys: &BTreeSet<ShortKey>) -> Result<u64> {
        let folder = &self.0;
        if !fs::exists(folder).at(folder)? {
            return Ok(0);
        }
        let mut erased = 0;
        for name in disk::names_in(folder)? {
            let path = folder.join(name);
            if path.is_file() && is_piece_of(&fs::read(&path).at(&path)?, keys) {
                disk::remove(&path)?;
                erased += 1;
            }
        }
        disk::sync_folder(folder)?;
        Ok(erased)
    }
}

fn is_piece_of(contents: &[u8], keys: &BTreeSet<ShortKey>) -> bool {
    if has_article(contents, keys) {
        return true;
    }
    // An article without a Message-ID has one that is derived from its text, which follows the note.
    let Some(note_end) = memchr::memmem::find(contents, b"\n\n") else { return false };
    Article::parse(contents[note_end + 2..].to_vec()).is_ok_and(|article| keys.contains(&article.key().short()))
}
