//! What the readers of the operator's files share.

use std::{io, path::Path};

use anyhow::Result;
use serde::de::DeserializeOwned;

pub(super) fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    compeer_peering::parse_toml(text).map_err(anyhow::Error::msg)
}

/// Tells whether there is surely no such file, so that a new one may be made in its place.
///
/// A file that cannot be looked at is not absent, and neither is a link to a disk that is not mounted.
pub(super) fn is_absent(path: &Path) -> bool {
    path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}
