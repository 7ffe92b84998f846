//! Lets one piece of work on the whole archive run at a time, such as a purge, expiry or a change of policy.

use parking_lot::{Mutex, MutexGuard};

/// Intake and readers never wait for this lock.
#[derive(Default)]
pub(crate) struct LongWork(Mutex<()>);

impl LongWork {
    /// Waits until other long work has ended. Further work waits until the guard is dropped.
    pub(crate) fn begin(&self) -> MutexGuard<'_, ()> {
        self.0.lock()
    }
}
