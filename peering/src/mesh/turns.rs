//! Bounds how much of the machine those who ask questions can have.

use tokio::{
    sync::Mutex,
    task::yield_now,
    time::{Instant, sleep_until},
};

use crate::base::host::block_in_place;

/// Lets pieces of work run one at a time, in the order that they came.
#[derive(Default)]
pub(super) struct Turns {
    /// Held for a turn. It has the end of the rest after the last one, if there is a rest.
    rest_ends: Mutex<Option<Instant>>,
    has_rests: bool,
}

impl Turns {
    /// Each turn is followed by a rest of the same length, so that all together take at most half of one core.
    pub(super) fn with_rests() -> Self {
        Self { has_rests: true, ..Self::default() }
    }

    /// Waits for a turn, and does work on the disk in it.
    pub(super) async fn take<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut rest_ends = self.rest_ends.lock().await;
        if let Some(time) = rest_ends.filter(|&time| time > Instant::now()) {
            sleep_until(time).await;
        }
        let started = Instant::now();
        let result = block_in_place(work);
        if self.has_rests {
            *rest_ends = Some(Instant::now() + started.elapsed());
        }
        result
    }

    /// The same for a turn after the first of some work. In between, the work can be ended, as by a revoke.
    pub(super) async fn take_another<T>(&self, work: impl FnOnce() -> T) -> T {
        yield_now().await;
        self.take(work).await
    }
}
