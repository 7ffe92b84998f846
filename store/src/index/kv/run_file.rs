//! Opens one file of a run. It is mapped into memory, so the system keeps what is used of it, and the heap holds none.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use tantivy::directory::{Directory, MmapDirectory, OwnedBytes};

use super::{
    layout::Layouts,
    run_format::{CHECKSUM_BYTES, Contents, FORMAT, checked},
    section::Section,
};
use crate::base::{
    disk,
    error::{At, Error, Result},
};

pub(super) struct RunFile {
    pub(super) path: PathBuf,
    pub(super) length: u64,
    /// How many files of the run come before this one.
    pub(super) earlier_files: usize,
    /// The sections, in order of kind.
    pub(super) sections: Vec<Section>,
}

impl RunFile {
    /// Checks all but the blocks, each of which is checked when it is read.
    pub(super) fn open(path: &Path, layouts: &Layouts) -> Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let bytes = map_into_memory(path)?;
        let cut_short = || Error::Index(format!("{path:?} is cut short"));
        let (before, format) = bytes.split_last_chunk().ok_or_else(cut_short)?;
        if u32::from_le_bytes(*format) != FORMAT {
            return Err(Error::Index(format!("{path:?} is of another version, or is damaged")));
        }
        let (before, length) = before.split_last_chunk().ok_or_else(cut_short)?;
        let start = before.len().checked_sub(u32::from_le_bytes(*length) as usize).ok_or_else(cut_short)?;
        let Contents { earlier_files, sections } =
            postcard::from_bytes(checked(&bytes, start..before.len())?).map_err(|_| cut_short())?;
        for section in &sections {
            for part in [&section.last_keys, &section.entries, &section.filter] {
                checked(&bytes, part.start..part.end.saturating_add(CHECKSUM_BYTES))?;
            }
        }
        let id = OPENED.fetch_add(1, Ordering::Relaxed);
        let sections = sections.into_iter().map(|parts| Section::new(&bytes, id, parts, layouts)).collect();
        Ok(Self { path: path.to_owned(), length: bytes.len() as u64, earlier_files, sections })
    }

    /// The file's lowest key. Only a run without any rows has a file without one.
    pub(super) fn first_key(&self) -> &[u8] {
        self.sections.first().map_or(&[], |section| &section.first_key)
    }

    pub(super) fn last_key(&self) -> &[u8] {
        self.sections.last().map_or(&[], |section| &section.last_key)
    }
}

/// tantivy's directory is used because it offers a safe way to map a file.
fn map_into_memory(path: &Path) -> Result<OwnedBytes> {
    let folder = fs::canonicalize(disk::folder_of(path)).at(path)?;
    let unavailable = |cause: &dyn ToString| Error::IndexUnavailable(cause.to_string());
    let directory = MmapDirectory::open(folder).map_err(|cause| unavailable(&cause))?;
    let file =
        directory.open_read(Path::new(path.file_name().unwrap_or_default())).map_err(|cause| unavailable(&cause))?;
    file.read_bytes().at(path)
}
