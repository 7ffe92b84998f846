//! Tells tasks that something has changed.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use tokio::sync::Notify;

/// Unlike tokio's `watch`, it wakes listeners in a fixed order, which a simulation needs to be repeatable.
#[derive(Clone, Default)]
pub(crate) struct Signal(Arc<(AtomicU64, Notify)>);

/// Hears of changes from when it was made. Several in a row count as one.
pub struct Listener {
    signal: Signal,
    seen: u64,
}

impl Signal {
    pub(crate) fn raise(&self) {
        self.0.0.fetch_add(1, Ordering::SeqCst);
        self.0.1.notify_waiters();
    }

    pub(crate) fn listen(&self) -> Listener {
        Listener { signal: self.clone(), seen: self.0.0.load(Ordering::SeqCst) }
    }
}

impl Listener {
    /// Returns once there has been a change since it last did.
    pub async fn changed(&mut self) {
        let (count, notify) = &*self.signal.0;
        let raised = pin!(notify.notified());
        if count.load(Ordering::SeqCst) == self.seen {
            raised.await;
        }
        self.seen = count.load(Ordering::SeqCst);
    }

    /// Forgets the changes so far.
    pub(crate) fn catch_up(&mut self) {
        *self = self.signal.listen();
    }
}
