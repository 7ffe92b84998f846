//! File operations, among them the two ways to write that survive a power cut: replacing whole, and appending.

use std::{
    fs::{self, File, TryLockError},
    io::{self, BufWriter, Read, Seek, Write},
    ops::Range,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::error::{At, Error, Result};

/// A draft is a file that is still being written. It gets its real name by a rename, once it is whole.
pub(crate) const DRAFT_PREFIX: &str = ".draft-";

/// Replaces a file so that a crash leaves either the old one or the new. Only its owner may read it.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut draft = draft_of(path)?;
    draft.write_all(bytes).at(path)?;
    publish(draft, path)
}

/// Creates a draft beside `path` that only its owner may read.
pub(crate) fn draft_of(path: &Path) -> Result<NamedTempFile> {
    draft_with(path, 0o600)
}

fn draft_with(path: &Path, mode: u32) -> Result<NamedTempFile> {
    // If `tempfile` opened the file itself, its errors would name the draft and not `path`.
    let create = |draft: &Path| File::options().read(true).write(true).create_new(true).mode(mode).open(draft);
    tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder_of(path), create).at(path)
}

/// Creates a draft beside `path` that others may read and write too, as far as the umask allows.
pub(crate) fn open_draft_of(path: &Path) -> Result<NamedTempFile> {
    draft_with(path, 0o666)
}

/// Writes a file for others to read, so that it is never seen half written. It is not synced.
pub(crate) fn write_aside(path: &Path, write: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> Result<()> {
    let draft = open_draft_of(path)?;
    let mut out = BufWriter::new(draft.as_file());
    write(&mut out).and_then(|()| out.flush()).at(path)?;
    drop(out);
    draft.persist(path).map(drop).map_err(|failure| failure.error).at(path)
}

/// Syncs a draft and renames it to `path`, so that the new file survives a power cut.
pub(crate) fn publish(draft: NamedTempFile, path: &Path) -> Result<()> {
    draft.as_file().sync_all().at(path)?;
    draft.persist(path).map_err(|failure| failure.error).at(path)?;
    sync_folder(folder_of(path))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).and_then(|folder| folder.sync_all()).at(folder)
}

/// Creates a folder and any missing parents, so that they survive a power cut.
pub(crate) fn make_folder(folder: &Path) -> Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    make_folder(folder_of(folder))?;
    fs::create_dir_all(folder).at(folder)?;
    sync_folder(folder_of(folder))
}

/// Creates a folder if need be, deletes the drafts that a crash left in it, and gives the names of its files.
pub(crate) fn open_folder(folder: &Path) -> Result<Vec<String>> {
    make_folder(folder)?;
    let mut names = Vec::new();
    for name in all_in(folder)? {
        if name.starts_with(DRAFT_PREFIX) {
            remove(&folder.join(name))?;
        } else {
            names.push(name);
        }
    }
    Ok(names)
}

/// Gives the names of a folder's files, without drafts. It changes nothing.
pub(crate) fn names_in(folder: &Path) -> Result<Vec<String>> {
    Ok(all_in(folder)?.into_iter().filter(|name| !name.starts_with(DRAFT_PREFIX)).collect())
}

fn all_in(folder: &Path) -> Result<Vec<String>> {
    let entries = fs::read_dir(folder).at(folder)?;
    entries.map(|entry| Ok(entry.at(folder)?.file_name().to_string_lossy().into_owned())).collect()
}

/// Reads a range of a file, or as much of the range as the file has.
pub(crate) fn read(path: &Path, range: Range<u64>) -> Result<Vec<u8>> {
    let mut file = File::open(path).at(path)?;
    file.seek(io::SeekFrom::Start(range.start)).at(path)?;
    let mut bytes = Vec::new();
    file.take(range.end - range.start).read_to_end(&mut bytes).at(path)?;
    Ok(bytes)
}

/// Reads a whole file. Gives `None` if there is no such file.
pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    or_absent(fs::read(path).map(Some), path)
}

/// Gives a file's length, or 0 if there is no such file.
pub(crate) fn length(path: &Path) -> Result<u64> {
    or_absent(fs::metadata(path).map(|file| file.len()), path)
}

/// Locks a data directory against other processes, for as long as the returned file stays open.
pub(crate) fn lock(folder: &Path) -> Result<File> {
    make_folder(folder)?;
    let path = folder.join("lock");
    let lock = File::create(&path).at(&path)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => Err(Error::InUse(folder.to_owned())),
        Err(TryLockError::Error(cause)) => Err(cause).at(&path),
        Ok(()) => Ok(lock),
    }
}

/// Turns the error "not found" into the default value, so that a missing file counts as an empty one.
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
    /// Whether a failed write may have left bytes after `length`, which must be cut off before the next append.
    has_debris: bool,
}

impl AppendFile {
    /// Syncs the file, since a killed process may have left data that can be read but is not yet on the disk.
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
        self.length = length;
        self.has_debris = true;
        self.file.set_len(length).and_then(|()| self.file.sync_all()).at(&self.path)?;
        self.has_debris = false;
        Ok(())
    }
}
