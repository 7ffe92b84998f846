//! The one path by which articles enter, whatever their route.

use std::sync::{Arc, OnceLock};

use bytesize::ByteSize;
use compeer_store::{Arrival, Outcome, Store};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use crate::{Claims, Settings, now};

/// A store with the operator's settings: what every link and listener shares.
pub struct Site {
    store: Arc<Store>,
    settings: watch::Sender<Arc<Settings>>,
    news: watch::Sender<()>,
    claims: Mutex<Claims>,
    waiting: Mutex<Vec<Waiter>>,
    committing: Mutex<()>,
}

struct Waiter {
    arrivals: Vec<Arrival>,
    answer: Arc<OnceLock<Result<Vec<Outcome>, IntakeError>>>,
}

/// Why articles cannot be taken just now. The fault is this node's, not theirs.
#[derive(Debug, Clone, thiserror::Error)]
pub enum IntakeError {
    /// Nothing of the batch was acknowledged.
    #[error(transparent)]
    Store(Arc<compeer_store::Error>),
    /// Under the floor for backfills.
    #[error(
        "only {free} of disk is free, under the {floor} that min_free in compeer.toml keeps: make room or lower it"
    )]
    LowSpace {
        /// What is free.
        free: ByteSize,
        /// What must be.
        floor: ByteSize,
    },
}

impl From<compeer_store::Error> for IntakeError {
    fn from(error: compeer_store::Error) -> Self {
        Self::Store(Arc::new(error))
    }
}

impl Site {
    /// Takes an open store.
    pub fn new(store: Arc<Store>, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            store,
            settings: watch::Sender::new(Arc::new(settings)),
            news: watch::Sender::new(()),
            claims: Mutex::default(),
            waiting: Mutex::default(),
            committing: Mutex::default(),
        })
    }

    /// For reading. Articles go in by [`admit`](Self::admit).
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// Puts new settings into force, also on open connections.
    pub fn configure(&self, settings: Settings) {
        self.settings.send_replace(Arc::new(settings));
    }

    /// Changes whenever there is something new to pass on.
    pub(crate) fn news(&self) -> watch::Receiver<()> {
        self.news.subscribe()
    }

    /// What NNTP peers are sending.
    pub fn claims(&self) -> MutexGuard<'_, Claims> {
        self.claims.lock()
    }

    /// Fails when the disk is under the floor at which backfills pause.
    pub fn check_space(&self) -> Result<(), IntakeError> {
        let (free, floor) = (ByteSize(self.store.free_bytes()?), self.settings().limits.min_free);
        if free < floor { Err(IntakeError::LowSpace { free, floor }) } else { Ok(()) }
    }

    /// Commits articles and announces them. It blocks until they are durable.
    ///
    /// Callers that wait at the same time share one `fsync`: whoever goes next commits for all.
    pub fn admit(&self, arrivals: Vec<Arrival>) -> Result<Vec<Outcome>, IntakeError> {
        let answer = Arc::new(OnceLock::new());
        self.waiting.lock().push(Waiter { arrivals, answer: answer.clone() });
        let _turn = self.committing.lock();
        answer.get().is_none().then(|| self.commit_waiting());
        answer.get().expect("this waiter was answered in this turn or an earlier one").clone()
    }

    fn commit_waiting(&self) {
        let mut waiters = std::mem::take(&mut *self.waiting.lock());
        let counts: Vec<_> = waiters.iter().map(|waiter| waiter.arrivals.len()).collect();
        let arrivals: Vec<_> = waiters.iter_mut().flat_map(|waiter| waiter.arrivals.drain(..)).collect();
        let mut outcomes = self.store.commit(&arrivals, now()).map_err(IntakeError::from);
        if outcomes.as_ref().is_ok_and(|outcomes| outcomes.contains(&Outcome::Stored)) {
            self.news.send_replace(());
        }
        for (waiter, count) in waiters.iter().zip(counts) {
            let own = outcomes.as_mut().map(|all| all.drain(..count).collect());
            waiter.answer.get_or_init(|| own.map_err(|error| error.clone()));
        }
    }
}
