//! A pull's connections to its server. The pool shrinks if the server allows fewer than the operator asked for.

use std::{
    io,
    ops::{Deref, DerefMut},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::{
    reader::Reader,
    retry::{Backoff, FEW_TRIES, Failure, MANY_TRIES},
};
use crate::{base::settings::endpoint::Endpoint, feeds::client::error::ClientError};

/// A pool that has had to shrink tries one more connection this often.
const GROWTH_INTERVAL: Duration = Duration::from_secs(120);

pub(super) struct ConnectionPool {
    endpoint: Endpoint,
    /// Each connection that is in use holds one of these permits.
    permits: Semaphore,
    max_size: usize,
    state: Mutex<PoolState>,
}

struct PoolState {
    idle: Vec<Reader>,
    /// How many connections may be in use at once. This is the number of permits, both free and held.
    size: usize,
    resized_at: Instant,
    /// This is cleared once the server's compression has proved faulty.
    may_compress: bool,
}

/// A connection that has been taken from the pool. Call [`release`](Lease::release) to put it back.
/// A lease that is dropped closes its connection, because the server may be in the middle of an answer.
pub(super) struct Lease<'a> {
    reader: Reader,
    pool: &'a ConnectionPool,
    _permit: SemaphorePermit<'a>,
}

impl ConnectionPool {
    /// Makes the first connection at once, so that a wrong address or login is reported early.
    pub(super) async fn open(endpoint: Endpoint, size: usize) -> Result<Self, ClientError> {
        let mut backoff = Backoff::default();
        let first = loop {
            match Reader::connect(&endpoint, true).await {
                Ok(reader) => break reader,
                Err(error) if suggests_wrong_settings(&error) => return Err(error),
                Err(error) => backoff.pause_or_give_up(error, FEW_TRIES).await?,
            }
        };
        let state = PoolState { idle: vec![first], size, resized_at: Instant::now(), may_compress: true };
        Ok(Self { endpoint, permits: Semaphore::new(size), max_size: size, state: Mutex::new(state) })
    }

    /// Runs `request` on a connection until it works or runs out of tries.
    /// The request must release its lease if the connection can be used again.
    pub(super) async fn with_retries<'a, T, F>(
        &'a self,
        max_tries: u32,
        request: impl Fn(Lease<'a>) -> F,
    ) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, ClientError>>,
    {
        let mut backoff = Backoff::default();
        loop {
            let lease = self.lease(backoff.has_failed()).await.map_err(Failure::Fatal)?;
            match request(lease).await {
                Ok(answer) => return Ok(answer),
                Err(error) => self.prepare_retry(error, &mut backoff, max_tries).await?,
            }
        }
    }

    /// Pauses after a request has failed. Returns an error if the request should not be tried again.
    pub(super) async fn prepare_retry(
        &self,
        error: ClientError,
        backoff: &mut Backoff,
        max_tries: u32,
    ) -> Result<(), Failure> {
        if matches!(error, ClientError::Intake(_)) {
            return Err(Failure::Fatal(error));
        }
        if matches!(error, ClientError::GarbledList) {
            self.state.lock().may_compress = false;
        }
        if error.is_too_many_connections()
            && let Ok(permit) = self.permits.try_acquire()
        {
            self.shrink(permit);
        }
        let max_tries = if error.is_temporary() { max_tries } else { FEW_TRIES };
        backoff.pause_or_give_up(error, max_tries).await.map_err(Failure::OneRequest)
    }

    /// Waits for a free connection, or makes one.
    /// A retry always gets a new connection, because whatever ended one session may have ended the idle ones too.
    pub(super) async fn lease(&self, is_retry: bool) -> Result<Lease<'_>, ClientError> {
        self.grow_if_due();
        let mut backoff = Backoff::default();
        let mut permit = self.permit().await;
        loop {
            let idle = self.state.lock().idle.pop();
            if let Some(reader) = idle {
                if !is_retry {
                    return Ok(Lease { reader, pool: self, _permit: permit });
                }
                reader.client.quit().await;
            }
            let may_compress = self.state.lock().may_compress;
            let error = match Reader::connect(&self.endpoint, may_compress).await {
                Ok(reader) => return Ok(Lease { reader, pool: self, _permit: permit }),
                Err(error) => error,
            };
            // The address and login have worked before, so the server probably allows fewer connections.
            permit = match self.shrink(permit) {
                None => self.permit().await,
                Some(last_permit) => {
                    backoff.pause_or_give_up(error, MANY_TRIES).await?;
                    last_permit
                }
            };
        }
    }

    async fn permit(&self) -> SemaphorePermit<'_> {
        self.permits.acquire().await.expect("the semaphore is never closed")
    }

    /// Makes the pool smaller by destroying `permit`. If that is the pool's only permit, it is returned instead.
    fn shrink<'a>(&self, permit: SemaphorePermit<'a>) -> Option<SemaphorePermit<'a>> {
        let mut state = self.state.lock();
        state.resized_at = Instant::now();
        if state.size == 1 {
            return Some(permit);
        }
        state.size -= 1;
        permit.forget();
        None
    }

    fn grow_if_due(&self) {
        let mut state = self.state.lock();
        if state.size < self.max_size && state.resized_at.elapsed() >= GROWTH_INTERVAL {
            state.size += 1;
            state.resized_at = Instant::now();
            self.permits.add_permits(1);
        }
    }

    /// Ends the connections that are not in use. The pool stays usable, and connects again when it is asked to.
    pub(super) async fn close_idle(&self) {
        let idle = std::mem::take(&mut self.state.lock().idle);
        futures::future::join_all(idle.into_iter().map(|reader| reader.client.quit())).await;
    }
}

/// Whether the failure of a pull's first connection points to a wrong address or login, which no retry would mend.
fn suggests_wrong_settings(error: &ClientError) -> bool {
    match error {
        ClientError::Connect(_) => true,
        // A port that expects TLS sends no greeting to a client that connects without TLS.
        ClientError::Broken(cause) => cause.kind() == io::ErrorKind::TimedOut,
        _ => !error.is_temporary() && !error.is_too_many_connections(),
    }
}

impl Lease<'_> {
    pub(super) fn release(self) {
        self.pool.state.lock().idle.push(self.reader);
    }
}

impl Deref for Lease<'_> {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl DerefMut for Lease<'_> {
    fn deref_mut(&mut self) -> &mut Reader {
        &mut self.reader
    }
}
