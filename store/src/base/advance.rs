//! Lets long work report its progress, and lets the caller stop it.

use super::error::{Error, Result};

/// A callback that is told how much of some long work is done, and the total. It stops the work by giving `false`.
pub type Advance<'a> = &'a dyn Fn(u64, u64) -> bool;

/// Reports progress, and fails with [`Error::Interrupted`] if the caller wants the work stopped.
pub(crate) fn report(advance: Advance<'_>, done: usize, total: usize) -> Result<()> {
    if advance(done as u64, total as u64) { Ok(()) } else { Err(Error::Interrupted) }
}
