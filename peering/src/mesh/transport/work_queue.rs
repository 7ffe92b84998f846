//! Bounds how much of this machine another node can occupy with its questions.

use tokio::{
    sync::Semaphore,
    task::yield_now,
    time::{Instant, sleep_until},
};

use crate::base::host::block_in_place;

/// Runs pieces of disk work one at a time, in the order that they came. The protocol calls each piece a turn.
#[derive(Default)]
pub(crate) struct WorkQueue {
    /// This lock is held while a piece runs. It holds the time before which the next piece may not start.
    rest_ends: tokio::sync::Mutex<Option<Instant>>,
    has_rests: bool,
    waiting_for_place: tokio::sync::Mutex<()>,
}

impl WorkQueue {
    /// Makes a queue that rests after each piece for as long as the piece took, and so uses at most half of one core.
    pub(crate) fn with_rests() -> Self {
        Self { has_rests: true, ..Self::default() }
    }

    /// Waits for the pieces that came earlier, and then does `work`.
    pub(crate) async fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut rest_ends = self.rest_ends.lock().await;
        if let Some(time) = *rest_ends
            && time > Instant::now()
        {
            sleep_until(time).await;
        }
        let started = Instant::now();
        let result = block_in_place(work);
        if self.has_rests {
            *rest_ends = Some(Instant::now() + started.elapsed());
        }
        result
    }

    /// Does what [`run`](Self::run) does, once one of `places` is free. Each queue waits for a place with only one
    /// piece at a time, so the queues that share the places take turns.
    pub(crate) async fn run_among<T>(&self, places: &Semaphore, work: impl FnOnce() -> T) -> T {
        let _first_in_queue = self.waiting_for_place.lock().await;
        // The rest after the last piece is taken before the place, so that it keeps nobody else waiting.
        self.run(|| ()).await;
        let _place = places.acquire().await;
        self.run(work).await
    }

    /// Runs a further piece of a long answer. It yields first, so that the answer can be cancelled, as by a revoke.
    pub(crate) async fn run_after_yield<T>(&self, work: impl FnOnce() -> T) -> T {
        yield_now().await;
        self.run(work).await
    }
}
