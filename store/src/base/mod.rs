//! What every other folder needs: errors, safe writing of files, and positions in the log.

pub(crate) mod advance;
pub(crate) mod disk;
pub(crate) mod error;
pub(crate) mod place;
pub(crate) mod pool;
pub(crate) mod position;
pub(crate) mod quarantine;
pub(crate) mod traces;
