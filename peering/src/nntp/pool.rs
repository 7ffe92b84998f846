//! A few connections to one reader server.

use std::{
    ops::{Deref, DerefMut},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::sleep,
};

use super::{
    ClientError, Endpoint,
    client::{Client, Result, Tcp},
    survey::Reader,
};

/// Failures in a row before giving up. The waits between them add up to half a minute.
const MAX_FAILURES: u32 = 7;

pub(super) struct Pool {
    endpoint: Endpoint,
    permits: Semaphore,
    state: Mutex<State>,
}

struct State {
    idle: Vec<Reader>,
    /// Permits that exist.
    size: usize,
}

/// A connection in use. Unless it is [released](Lease::release) it is closed, since it may be in mid-answer.
pub(super) struct Lease<'a> {
    reader: Reader,
    pool: &'a Pool,
    _permit: SemaphorePermit<'a>,
}

impl Pool {
    /// Connects once, so that a wrong address or login is reported at once.
    pub(super) async fn open(endpoint: Endpoint, size: usize) -> Result<Self> {
        let first = Reader::new(Client::connect(&Tcp, &endpoint, true).await?);
        Ok(Self { endpoint, permits: Semaphore::new(size), state: Mutex::new(State { idle: vec![first], size }) })
    }

    pub(super) async fn lease(&self) -> Result<Lease<'_>> {
        loop {
            let permit = self.permits.acquire().await.expect("the semaphore is never closed");
            let idle = self.state.lock().idle.pop();
            let reader = if let Some(reader) = idle {
                Ok(reader)
            } else {
                Client::connect(&Tcp, &self.endpoint, true).await.map(Reader::new)
            };
            let mut state = self.state.lock();
            match reader {
                // The server allows this account fewer connections.
                Err(ClientError::Answered(..)) if state.size > 1 => {
                    state.size -= 1;
                    permit.forget();
                }
                reader => return Ok(Lease { reader: reader?, pool: self, _permit: permit }),
            }
        }
    }

    pub(super) async fn close(&self) {
        let idle = std::mem::take(&mut self.state.lock().idle);
        futures::future::join_all(idle.into_iter().map(|reader| reader.client.quit())).await;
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

/// Waits before another try, unless there is no point in one.
pub(super) async fn survive(error: ClientError, failures: &mut u32) -> Result<()> {
    *failures += 1;
    if !error.is_passing() || *failures > MAX_FAILURES {
        return Err(error);
    }
    tracing::debug!("{error}; trying again");
    sleep(Duration::from_millis(125 << *failures)).await;
    Ok(())
}

pub(super) async fn persistently<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let mut failures = 0;
    loop {
        match attempt().await {
            Ok(answer) => return Ok(answer),
            Err(error) => survive(error, &mut failures).await?,
        }
    }
}
