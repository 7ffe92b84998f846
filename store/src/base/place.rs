//! Where a table is kept.

use std::{path::PathBuf, sync::Arc};

use super::{disk, error::Result, pool::Pool};

#[derive(Clone)]
pub(crate) enum Place {
    Folder(PathBuf),
    /// Whatever is opened here starts empty.
    Memory(Arc<Pool>),
}

impl Place {
    pub(crate) fn join(&self, name: &str) -> Self {
        match self {
            Self::Folder(folder) => Self::Folder(folder.join(name)),
            Self::Memory(_) => self.clone(),
        }
    }

    pub(crate) fn discard(&self) -> Result<()> {
        if let Self::Folder(folder) = self { disk::discard_folder(folder) } else { Ok(()) }
    }
}
