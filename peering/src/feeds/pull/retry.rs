//! How often a pull tries a failed request again, and how long it pauses between the tries.

use std::time::Duration;

use tokio::time::sleep;

use crate::feeds::client::error::ClientError;

/// A request that the pull can do without is tried this many times.
pub(super) const FEW_TRIES: u32 = 3;
/// A request that the pull cannot do without is tried this many times. The pauses add up to half a minute.
pub(super) const MANY_TRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// A pull waits this long for a server that says it has too many connections, because providers go on counting a
/// dropped connection against its account for some minutes.
const WAIT_FOR_FREE_CONNECTION: Duration = Duration::from_secs(300);

/// Why a pull has given up a request.
#[derive(Debug)]
pub(super) enum Failure {
    /// The server cannot be reached, or this node cannot store. No other request would work either.
    Fatal(ClientError),
    /// The server takes connections, but fails this request. The pull can go on with other requests.
    OneRequest(ClientError),
}

impl From<compeer_store::Error> for Failure {
    fn from(error: compeer_store::Error) -> Self {
        Self::Fatal(error.into())
    }
}

impl From<Failure> for ClientError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Fatal(error) | Failure::OneRequest(error) => error,
        }
    }
}

/// Counts the failed tries of one request, and doubles the pause after each.
#[derive(Default)]
pub(super) struct Backoff {
    failures: u32,
    /// Failures for "too many connections" use up no tries until [`WAIT_FOR_FREE_CONNECTION`] has passed.
    excused_failures: u32,
    total_pause: Duration,
}

impl Backoff {
    pub(super) fn has_failed(&self) -> bool {
        self.failures > 0
    }

    /// Counts a failure, and pauses before the next try. Returns the error instead once `max_tries` have failed.
    pub(super) async fn pause_or_give_up(&mut self, error: ClientError, max_tries: u32) -> Result<(), ClientError> {
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * 2u32.pow(self.failures.min(16)));
        self.failures += 1;
        if error.is_too_many_connections() && self.total_pause < WAIT_FOR_FREE_CONNECTION {
            if self.excused_failures == 0 {
                tracing::info!("{error}; waiting up to {} s for a free connection", WAIT_FOR_FREE_CONNECTION.as_secs());
            }
            self.excused_failures += 1;
        } else if self.failures - self.excused_failures >= max_tries {
            return Err(error);
        } else {
            tracing::debug!("{error}; trying again");
        }
        self.total_pause += pause;
        sleep(pause).await;
        Ok(())
    }
}
