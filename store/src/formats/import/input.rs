//! Finds and opens the files that an import is to read.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

use super::{
    collect::Import,
    container::{self, Unwrapper},
};
use crate::base::error::{At, Result};

impl Import {
    /// The files that a path stands for, without hidden ones and the node's own.
    pub fn files(&self, path: &Path) -> impl Iterator<Item = Result<PathBuf>> + use<> {
        let data = self.data.canonicalize().ok();
        let root = path.to_owned();
        let is_wanted = move |entry: &walkdir::DirEntry| {
            let is_own = entry.file_type().is_dir() && entry.path().canonicalize().ok() == data;
            entry.depth() == 0 || !(is_own || container::is_litter(Path::new(entry.file_name())))
        };
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted);
        entries.filter_map(move |entry| match entry {
            Ok(entry) if entry.file_type().is_file() => Some(Ok(entry.into_path())),
            // A pipe or a device is read only if it is the path that was given.
            Ok(entry) if entry.depth() == 0 && !entry.file_type().is_dir() => Some(Ok(entry.into_path())),
            Ok(_) => None,
            Err(error) => {
                let path = error.path().unwrap_or(&root).to_owned();
                let depth = error.depth();
                // A broken link is passed over, since spools link to cross-posts that have expired.
                // So is a loop of links.
                let cause =
                    error.into_io_error().filter(|cause| depth == 0 || cause.kind() != io::ErrorKind::NotFound)?;
                Some(Err(cause).at(&path))
            }
        })
    }

    /// Reads one of [`files`](Self::files). `advance` is told of each lot of bytes read from it.
    pub fn read_file(&mut self, path: &Path, advance: &dyn Fn(u64)) -> Result<()> {
        let file = File::open(path).at(path)?;
        let is_seekable = file.metadata().at(path)?.is_file();
        Unwrapper::read(self, &path.to_string_lossy(), &mut &file, is_seekable.then_some(&file), advance)
    }

    /// Reads a stream, such as standard input.
    pub fn read_stream(&mut self, name: &str, stream: &mut dyn Read, advance: &dyn Fn(u64)) -> Result<()> {
        Unwrapper::read(self, name, stream, None, advance)
    }
}
