//! Holds the mesh as a whole to the operator's upload and download rates.

use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::base::settings::mesh::MeshRules;

/// A sender that has been idle may catch up on this much time, so that work between two sends does not lower its rate.
const MAX_CREDIT: Duration = Duration::from_millis(250);

/// Each method counts bytes against a rate, and gives how long the caller must wait for them.
pub(crate) struct Bandwidth {
    started: Instant,
    upload: Mutex<Throttle>,
    download: Mutex<Throttle>,
}

impl Bandwidth {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), upload: Mutex::default(), download: Mutex::default() }
    }

    pub(crate) fn send(&self, bytes: usize, rules: &MeshRules) -> Duration {
        self.upload.lock().delay(bytes, rules.upload_rate, self.started.elapsed())
    }

    pub(crate) fn receive(&self, bytes: usize, rules: &MeshRules) -> Duration {
        self.download.lock().delay(bytes, rules.download_rate, self.started.elapsed())
    }

    /// Relayed bytes are both received and sent, so they count against both rates.
    pub(crate) fn relay(&self, bytes: usize, rules: &MeshRules) -> Duration {
        self.receive(bytes, rules).max(self.send(bytes, rules))
    }
}

/// Limits the rate in one direction.
#[derive(Default)]
struct Throttle {
    /// The time by which all bytes counted so far would have passed at the permitted rate.
    free_at: Duration,
}

impl Throttle {
    /// Gives how long to wait for `bytes` at `rate` bytes a second. A rate of zero is no limit.
    fn delay(&mut self, bytes: usize, rate: ByteSize, now: Duration) -> Duration {
        if rate.as_u64() == 0 {
            return Duration::ZERO;
        }
        let start = self.free_at.max(now.saturating_sub(MAX_CREDIT));
        self.free_at = start + Duration::from_secs_f64(bytes as f64 / rate.as_u64() as f64);
        self.free_at.saturating_sub(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn senders_share_the_rate_and_save_up_little() {
        let mut throttle = Throttle::default();
        let rate = ByteSize(1000);
        let seconds = Duration::from_secs_f64;
        assert_eq!(throttle.delay(500, rate, seconds(0.0)), seconds(0.5));
        assert_eq!(throttle.delay(1500, rate, seconds(0.0)), seconds(2.0));
        assert_eq!(throttle.delay(1000, rate, seconds(100.0)), seconds(0.75));
        assert_eq!(throttle.delay(1000, ByteSize(0), seconds(100.0)), Duration::ZERO);
    }
}
