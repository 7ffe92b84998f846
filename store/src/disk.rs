//! The two ways to write that survive a power cut.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::{Result, error::At};

const DRAFT_PREFIX: &str = ".draft-";

/// Replaces a file so that a crash leaves either the old one or the new. Only its owner may read it.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut draft = draft_of(path)?;
    draft.write_all(bytes).at(path)?;
    publish(draft, path)
}

pub(crate) fn draft_of(path: &Path) -> Result<NamedTempFile> {
    tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(folder_of(path)).at(path)
}

pub(crate) fn publish(draft: NamedTempFile, path: &Path) -> Result<()> {
    draft.as_file().sync_all().at(path)?;
    draft.persist(path).map_err(|failure| failure.error).at(path)?;
    sync_folder(folder_of(path))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}

pub(crate) fn make_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    make_folder(folder_of(folder))?;
    fs::create_dir_all(folder).at(folder)?;
    sync_folder(folder_of(folder))
}

/// Makes the folder if need be, clears it of drafts that a crash left, and names its files.
pub(crate) fn open_folder(folder: &Path) -> Result<Vec<String>> {
    make_folder(folder)?;
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).at(folder)? {
        let name = entry.at(folder)?.file_name().to_string_lossy().into_owned();
        if name.starts_with(DRAFT_PREFIX) { remove(&folder.join(name))? } else { names.push(name) }
    }
    Ok(names)
}

/// Takes a file that is not there for an empty one.
pub(crate) fn or_absent<T: Default>(result: io::Result<T>, path: &Path) -> Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other.at(path),
    }
}

pub(crate) fn remove(path: &Path) -> Result<()> {
    or_absent(fs::remove_file(path), path)
}

/// Deletes a folder, moving it first, since half a database might still open.
pub(crate) fn discard_folder(folder: &Path) -> Result<()> {
    let discarded = folder.with_file_name("discarded");
    or_absent(fs::remove_dir_all(&discarded), &discarded)?;
    or_absent(fs::rename(folder, &discarded), folder)?;
    or_absent(fs::remove_dir_all(&discarded), &discarded)
}

/// A file that grows by whole, durable appends.
pub(crate) struct AppendFile {
    file: File,
    path: PathBuf,
    length: u64,
    has_debris: bool,
}

impl AppendFile {
    /// Syncs it, since a killed process may have left data that can be read but is not yet on the disk.
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let file = File::options().write(true).open(path).at(path)?;
        file.sync_all().at(path)?;
        Ok(Self { length: file.metadata().at(path)?.len(), file, path: path.to_owned(), has_debris: false })
    }

    pub(crate) fn length(&self) -> u64 {
        self.length
    }

    pub(crate) fn append(&mut self, bytes: &[u8]) -> Result<()> {
        if self.has_debris {
            self.cut_to(self.length)?;
        }
        if let Err(error) = self.file.write_all_at(bytes, self.length).and_then(|()| self.file.sync_data()) {
            self.cut_to(self.length)?;
            return Err(error).at(&self.path);
        }
        self.length += bytes.len() as u64;
        Ok(())
    }

    pub(crate) fn cut_to(&mut self, length: u64) -> Result<()> {
        (self.length, self.has_debris) = (length, true);
        self.file.set_len(length).and_then(|()| self.file.sync_all()).at(&self.path)?;
        self.has_debris = false;
        Ok(())
    }
}
