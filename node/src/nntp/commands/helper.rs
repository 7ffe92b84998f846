//! Lends a connection a second thread for a moment.
//!
//! The threads are kept, since starting one for each part of a reply would take a fifth off the rate of reading.

use std::{sync::LazyLock, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};
use tokio::sync::{Semaphore, SemaphorePermit};

/// This is `None` if the system had no threads to spare.
static HELPERS: LazyLock<Option<Helpers>> = LazyLock::new(Helpers::start);

struct Helpers {
    threads: ThreadPool,
    /// There is one permit for each thread, so that no connection waits behind another's work.
    free: Semaphore,
}

impl Helpers {
    /// Each helper works beside a connection's own thread, so there is one for every two cores.
    fn start() -> Option<Self> {
        let count = thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        let threads = ThreadPoolBuilder::new().num_threads(count).thread_name(|_| "reply helper".into()).build();
        Some(Self { threads: threads.ok()?, free: Semaphore::new(count) })
    }
}

/// The right to use one of the threads.
pub(super) struct Helper {
    threads: &'static ThreadPool,
    _permit: SemaphorePermit<'static>,
}

impl Helper {
    pub(super) fn take_if_free() -> Option<Self> {
        let Helpers { threads, free } = HELPERS.as_ref()?;
        Some(Self { threads, _permit: free.try_acquire().ok()? })
    }

    /// Has the helper do `lent_work` while this thread does `own_work`. Gives the helper's result when both are done.
    pub(super) fn work_beside<T: Default + Send>(
        self,
        lent_work: impl FnOnce() -> T + Send,
        own_work: impl FnOnce(),
    ) -> T {
        let mut result = T::default();
        self.threads.in_place_scope(|scope| {
            scope.spawn(|_| result = lent_work());
            own_work();
        });
        result
    }
}
