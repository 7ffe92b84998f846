//! A path that a command can hand to a node, which may run in another working directory.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// An absolute path. It is kept as an `OsString`, since serde refuses a `PathBuf` that is not UTF-8.
#[derive(Serialize, Deserialize)]
pub(crate) struct AbsolutePath(OsString);

impl AbsolutePath {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let absolute = path.canonicalize().or_else(|_| std::path::absolute(path));
        let absolute = absolute.with_context(|| format!("cannot use {path:?}"))?;
        let without_trailing_slash: PathBuf = absolute.components().collect();
        Ok(Self(without_trailing_slash.into()))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.as_ref()
    }
}
