//! Says where a derived table, such as the index, is kept: in a folder or in memory.

use std::{path::PathBuf, sync::Arc};

use super::{disk, error::Result, pool::Pool};

#[derive(Clone)]
pub(crate) enum Place {
    Folder(PathBuf),
    /// A table that is opened in memory always starts empty.
    Memory(Arc<Pool>),
}

impl Place {
    pub(crate) fn join(&self, name: &str) -> Self {
        match self {
            Self::Folder(folder) => Self::Folder(folder.join(name)),
            Self::Memory(_) => self.clone(),
        }
    }

    /// Deletes the table that is kept here.
    pub(crate) fn discard(&self) -> Result<()> {
        if let Self::Folder(folder) = self { disk::discard_folder(folder) } else { Ok(()) }
    }
}
