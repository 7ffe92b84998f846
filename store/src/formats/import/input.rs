//! Finds and opens the files that an import is to read.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::{
    collect::Import,
    container::{HIDDEN, NO_FILE, Unwrapper, is_litter},
    inbox,
};
use crate::base::error::{At, Result};

/// What an import does with something that it finds in a folder.
enum Use {
    Read,
    ReadRepository,
    PassOver(&'static str),
}

/// Goes through all that a path stands for.
struct Walk {
    root: PathBuf,
    entries: walkdir::IntoIter,
    own_data: Option<PathBuf>,
    takes_mail: bool,
}

impl Walk {
    /// Gives `None` for a folder that is to be entered.
    fn use_of(&self, entry: &DirEntry) -> Option<Use> {
        let path = entry.path();
        let is_given = entry.depth() == 0;
        let is_hidden = !is_given && is_litter(Path::new(entry.file_name()));
        if !entry.file_type().is_dir() {
            return Some(match (is_hidden, entry.file_type().is_file() || is_given) {
                (true, _) => Use::PassOver(HIDDEN),
                (_, true) => Use::Read,
                // A pipe or a device is read only if it is the path that was given.
                (_, false) => Use::PassOver(NO_FILE),
            });
        }
        if !is_given && path.canonicalize().ok() == self.own_data {
            Some(Use::PassOver("it is this node's data directory"))
        } else if (!is_hidden || self.takes_mail) && inbox::is_repository(path) {
            Some(Use::ReadRepository)
        } else if is_hidden && !is_maildir(path) {
            Some(Use::PassOver(HIDDEN))
        } else {
            None
        }
    }
}

impl Iterator for Walk {
    type Item = Result<(PathBuf, Use)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let entry = match self.entries.next()? {
                Ok(entry) => entry,
                Err(error) => {
                    let path = error.path().unwrap_or(&self.root).to_owned();
                    let is_given = error.depth() == 0;
                    // Spools link to cross-posts that have expired.
                    return Some(match error.into_io_error() {
                        Some(cause) if is_given || cause.kind() != io::ErrorKind::NotFound => Err(cause).at(&path),
                        _ => Ok((path, Use::PassOver("it is a link that leads nowhere"))),
                    });
                }
            };
            let Some(purpose) = self.use_of(&entry) else { continue };
            if entry.file_type().is_dir() {
                self.entries.skip_current_dir();
            }
            return Some(Ok((entry.into_path(), purpose)));
        }
    }
}

/// Maildir++ has its further folders under names that start with a dot.
fn is_maildir(folder: &Path) -> bool {
    ["cur", "new"].iter().any(|name| folder.join(name).is_dir())
}

impl Import {
    fn walk(&self, path: &Path) -> Walk {
        Walk {
            root: path.to_owned(),
            entries: WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter(),
            own_data: self.data.canonicalize().ok(),
            takes_mail: self.group_for_mail.is_some(),
        }
    }

    /// The files that a path stands for, without hidden ones and the node's own.
    pub fn files(&self, path: &Path) -> impl Iterator<Item = Result<PathBuf>> + use<> {
        let to_be_read = |(path, purpose)| matches!(purpose, Use::Read).then_some(path);
        self.walk(path).filter_map(move |entry| entry.map(to_be_read).transpose())
    }

    /// Reads all that a path stands for. `advance` is told of each lot of bytes read from its [`files`](Self::files).
    pub fn read_path(&mut self, root: &Path, advance: &dyn Fn(u64)) -> Result<()> {
        self.naming.begin_path(root);
        for entry in self.walk(root) {
            match entry? {
                (path, Use::Read) => self.unwrap_file(&path, advance)?,
                (path, Use::ReadRepository) => inbox::read(self, &path)?,
                (path, Use::PassOver(reason)) => self.omissions.pass_over(&path.to_string_lossy(), reason),
            }
        }
        Ok(())
    }

    /// Reads one file, as an input of its own. `advance` is told of each lot of bytes read from it.
    pub fn read_file(&mut self, path: &Path, advance: &dyn Fn(u64)) -> Result<()> {
        self.naming.begin_path(path);
        self.unwrap_file(path, advance)
    }

    /// Reads a stream, such as standard input.
    pub fn read_stream(&mut self, name: &str, stream: &mut dyn Read, advance: &dyn Fn(u64)) -> Result<()> {
        self.naming.begin_stream(name);
        Unwrapper::read(self, name, stream, None, advance)
    }

    fn unwrap_file(&mut self, path: &Path, advance: &dyn Fn(u64)) -> Result<()> {
        let file = File::open(path).at(path)?;
        let is_seekable = file.metadata().at(path)?.is_file();
        Unwrapper::read(self, &path.to_string_lossy(), &mut &file, is_seekable.then_some(&file), advance)
    }
}
