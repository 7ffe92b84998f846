//! Holds a pull to its rate of bytes in a second, over all its connections together.

use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

/// Timers fire late, so a pull that has fallen behind its rate may catch up by this much.
const MAX_CATCH_UP: Duration = Duration::from_millis(100);

pub(super) struct RateLimit {
    bytes_per_second: Option<ByteSize>,
    /// The moment at which the bytes received so far would all have come, at the allowed rate.
    due: Mutex<Instant>,
}

impl RateLimit {
    pub(super) fn new(bytes_per_second: Option<ByteSize>) -> Self {
        Self { bytes_per_second, due: Mutex::new(Instant::now()) }
    }

    /// Counts `bytes` as received, and sleeps until the rate allows more.
    pub(super) async fn wait_after(&self, bytes: u64) {
        let Some(rate) = self.bytes_per_second else { return };
        let transfer_time = Duration::from_secs_f64(bytes as f64 / rate.as_u64().max(1) as f64);
        let wake_at = {
            let mut due = self.due.lock();
            let start = Instant::max(*due, Instant::now() - MAX_CATCH_UP);
            *due = start + transfer_time;
            *due
        };
        sleep_until(wake_at).await;
    }
}
