//! The error that stops a run.

use std::{io, path::PathBuf};

use compeer_peering::{IntakeError, mesh::MeshError};

/// The reason why a run could not be finished.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("there is no article in {0:?}")]
    EmptyArchive(PathBuf),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] compeer_store::Error),
    #[error(transparent)]
    Intake(#[from] IntakeError),
    #[error(transparent)]
    Mesh(#[from] MeshError),
}
