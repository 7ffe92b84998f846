//! Tells tasks that something has changed.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use tokio::sync::Notify;

/// Says that something has changed, to any number of listeners.
///
/// Unlike tokio's `watch`, a signal wakes its listeners in a fixed order, which a simulation needs to be repeatable.
#[derive(Clone, Default)]
pub(crate) struct Signal(Arc<Shared>);

#[derive(Default)]
struct Shared {
    times_raised: AtomicU64,
    waiters: Notify,
}

/// Hears of the changes that come after it was made. Several changes in a row count as one.
pub struct Listener {
    signal: Signal,
    times_seen: u64,
}

impl Signal {
    pub(crate) fn raise(&self) {
        self.0.times_raised.fetch_add(1, Ordering::SeqCst);
        self.0.waiters.notify_waiters();
    }

    pub(crate) fn listen(&self) -> Listener {
        Listener { signal: self.clone(), times_seen: self.times_raised() }
    }

    /// Whatever is worked out from the thing that changes stays valid while this count is the same.
    pub(crate) fn times_raised(&self) -> u64 {
        self.0.times_raised.load(Ordering::SeqCst)
    }
}

impl Listener {
    /// Waits for a change. It returns at once if there has been one since the last call.
    pub async fn changed(&mut self) {
        // The wait is registered before the count is read, so that no change can slip in between.
        let raised = pin!(self.signal.0.waiters.notified());
        if self.signal.times_raised() == self.times_seen {
            raised.await;
        }
        self.times_seen = self.signal.times_raised();
    }

    /// Forgets the changes so far, so that the next wait is for a new one.
    pub(crate) fn catch_up(&mut self) {
        self.times_seen = self.signal.times_raised();
    }
}
