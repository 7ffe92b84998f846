//! A few connections to one reader server, and how long to bear with it.

use std::{
    io,
    ops::{Deref, DerefMut},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep},
};

use super::survey::Reader;
use crate::{
    base::settings::endpoint::Endpoint,
    feeds::client::{connection::Client, dialer::Tcp, error::ClientError},
};

/// Tries of a request that the pull can do without.
pub(super) const FEW_TRIES: u32 = 3;
/// Tries of something that the pull cannot do without. The pauses between them add up to half a minute.
pub(super) const MANY_TRIES: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// Providers go on counting a dropped connection against its account for some minutes.
const WAIT_FOR_ROOM: Duration = Duration::from_secs(300);
/// A pool that has had to shrink tries one more connection this often.
const GROWTH_INTERVAL: Duration = Duration::from_secs(120);

/// Why a request has been given up.
#[derive(Debug)]
pub(super) enum Setback {
    /// The server cannot be reached, or this node cannot store. No other request would work either.
    Fatal(ClientError),
    /// The server takes connections, but fails this request.
    Request(ClientError),
}

impl From<compeer_store::Error> for Setback {
    fn from(error: compeer_store::Error) -> Self {
        Self::Fatal(error.into())
    }
}

impl From<Setback> for ClientError {
    fn from(setback: Setback) -> Self {
        let (Setback::Fatal(error) | Setback::Request(error)) = setback;
        error
    }
}

/// The failures of one request.
#[derive(Default)]
pub(super) struct Failures {
    count: u32,
    /// The part of the count that was for too many connections.
    crowded: u32,
    paused: Duration,
}

impl Failures {
    pub(super) fn any(&self) -> bool {
        self.count > 0
    }

    /// Pauses before another try, or gives the error back if `max_tries` have failed.
    async fn pause(&mut self, error: ClientError, max_tries: u32) -> Result<(), ClientError> {
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * 2u32.pow(self.count.min(16)));
        self.count += 1;
        if error.is_crowded() && self.paused < WAIT_FOR_ROOM {
            if self.crowded == 0 {
                tracing::info!("{error}; waiting up to {} s for a free connection", WAIT_FOR_ROOM.as_secs());
            }
            self.crowded += 1;
        } else if self.count - self.crowded >= max_tries {
            return Err(error);
        } else {
            tracing::debug!("{error}; trying again");
        }
        self.paused += pause;
        sleep(pause).await;
        Ok(())
    }
}

pub(super) struct Pool {
    endpoint: Endpoint,
    permits: Semaphore,
    max_size: usize,
    state: Mutex<State>,
}

struct State {
    idle: Vec<Reader>,
    /// Permits that exist.
    size: usize,
    resized: Instant,
}

/// A connection in use. Unless it is [released](Lease::release) it is closed, since it may be in mid-answer.
pub(super) struct Lease<'a> {
    reader: Reader,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Pool {
    /// Connects once, so that a wrong address or login is reported at once.
    pub(super) async fn open(endpoint: Endpoint, size: usize) -> Result<Self, ClientError> {
        let mut failures = Failures::default();
        let first = loop {
            match Client::connect(&Tcp, &endpoint, true).await {
                Ok(client) => break Reader::new(client),
                Err(error) if suggests_wrong_settings(&error) => return Err(error),
                Err(error) => failures.pause(error, FEW_TRIES).await?,
            }
        };
        let state = State { idle: vec![first], size, resized: Instant::now() };
        Ok(Self { endpoint, permits: Semaphore::new(size), max_size: size, state: Mutex::new(state) })
    }

    /// Tries a request until it works. It must release its lease if the connection is still of use.
    pub(super) async fn persistently<'a, T, F>(
        &'a self,
        max_tries: u32,
        request: impl Fn(Lease<'a>) -> F,
    ) -> Result<T, Setback>
    where
        F: Future<Output = Result<T, ClientError>>,
    {
        let mut failures = Failures::default();
        loop {
            let lease = self.lease(failures.any()).await.map_err(Setback::Fatal)?;
            match request(lease).await {
                Ok(answer) => return Ok(answer),
                Err(error) => self.recover(error, &mut failures, max_tries).await?,
            }
        }
    }

    /// Pauses after a request has failed, unless there is no point in another try.
    pub(super) async fn recover(
        &self,
        error: ClientError,
        failures: &mut Failures,
        max_tries: u32,
    ) -> Result<(), Setback> {
        if matches!(error, ClientError::Intake(_)) {
            return Err(Setback::Fatal(error));
        }
        if error.is_crowded()
            && let Ok(permit) = self.permits.try_acquire()
        {
            self.shrink(permit);
        }
        let max_tries = if error.is_passing() { max_tries } else { FEW_TRIES };
        failures.pause(error, max_tries).await.map_err(Setback::Request)
    }

    /// A retry gets a new connection, since whatever ended one session may have ended the idle ones too.
    pub(super) async fn lease(&self, is_retry: bool) -> Result<Lease<'_>, ClientError> {
        self.grow();
        let mut failures = Failures::default();
        let mut permit = self.permit().await;
        loop {
            let idle = self.state.lock().idle.pop();
            match idle {
                Some(reader) if is_retry => reader.client.quit().await,
                Some(reader) => return Ok(Lease { reader, pool: self, _permit: permit }),
                None => {}
            }
            let error = match Client::connect(&Tcp, &self.endpoint, true).await {
                Ok(client) => return Ok(Lease { reader: Reader::new(client), pool: self, _permit: permit }),
                Err(error) => error,
            };
            // The settings have worked once, so the likeliest cause is that the server allows fewer connections.
            permit = match self.shrink(permit) {
                None => self.permit().await,
                Some(last_permit) => {
                    failures.pause(error, MANY_TRIES).await?;
                    last_permit
                }
            };
        }
    }

    async fn permit(&self) -> SemaphorePermit<'_> {
        self.permits.acquire().await.expect("the semaphore is never closed")
    }

    /// Does away with a permit, or gives it back if it is the only one.
    fn shrink<'a>(&self, permit: SemaphorePermit<'a>) -> Option<SemaphorePermit<'a>> {
        let mut state = self.state.lock();
        state.resized = Instant::now();
        if state.size == 1 {
            return Some(permit);
        }
        state.size -= 1;
        permit.forget();
        None
    }

    fn grow(&self) {
        let mut state = self.state.lock();
        if state.size < self.max_size && state.resized.elapsed() >= GROWTH_INTERVAL {
            state.size += 1;
            state.resized = Instant::now();
            self.permits.add_permits(1);
        }
    }

    /// Ends the idle connections. A later lease makes a new one.
    pub(super) async fn close(&self) {
        let idle = std::mem::take(&mut self.state.lock().idle);
        futures::future::join_all(idle.into_iter().map(|reader| reader.client.quit())).await;
    }
}

/// Judges the failure of a first connection.
fn suggests_wrong_settings(error: &ClientError) -> bool {
    match error {
        ClientError::Connect(_) => true,
        // A port that expects TLS stays silent.
        ClientError::Broken(cause) => cause.kind() == io::ErrorKind::TimedOut,
        _ => !error.is_passing() && !error.is_crowded(),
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
