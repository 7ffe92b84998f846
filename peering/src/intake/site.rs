//! The one path by which articles enter, whatever their route.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use bytesize::ByteSize;
use compeer_store::{Arrival, Outcome, Store};
use parking_lot::{Mutex, MutexGuard, RwLock};

use super::{claims::Claims, gate::Gate, traffic::Traffic};
use crate::{
    base::{
        host::now,
        leaps::ClockWatch,
        settings::in_force::{NoArchive, Settings},
        signal::{Listener, Signal},
        tasks::{self, Tasks},
    },
    curation::{self, curator::Curator},
};

/// A store with the operator's settings: what every link and listener shares.
pub struct Site {
    store: Arc<Store>,
    settings: RwLock<Arc<Settings>>,
    reconfigured: Signal,
    pub(crate) news: Signal,
    /// Signals that articles which were known may be fetched again.
    pub(crate) lifted: Signal,
    /// Signals a change to the feeds or jobs.
    pub(crate) orders: Signal,
    /// Held for a change to the jobs.
    pub(crate) ordering: Mutex<()>,
    claims: Mutex<Claims>,
    pub(crate) gate: Mutex<Gate>,
    waiting: Mutex<Vec<Waiter>>,
    /// Whoever holds this may change articles. If it is empty, it is opened when it is next needed.
    pub(crate) curator: Mutex<Option<Curator>>,
    pub(crate) applied_policy: Mutex<curation::Policy>,
    /// Held for work on the whole archive.
    pub(crate) upkeep: Mutex<()>,
    pub(crate) clock: Mutex<ClockWatch>,
    traffic: Traffic,
    tasks: Tasks,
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
    pub fn new(store: Arc<Store>, settings: Settings) -> compeer_store::Result<Arc<Self>> {
        let curator = match (!store.is_read_only()).then(|| Curator::open(&store, &settings.curation)) {
            None | Some(Err(compeer_store::Error::Bucket(_))) => None,
            Some(curator) => Some(curator?),
        };
        let applied_policy = Mutex::new(curator.as_ref().map_or(&settings.curation, Curator::policy).clone());
        let site = Arc::new(Self {
            clock: Mutex::new(ClockWatch::open(&store)?),
            store,
            settings: RwLock::new(Arc::new(settings)),
            reconfigured: Signal::default(),
            news: Signal::default(),
            lifted: Signal::default(),
            orders: Signal::default(),
            ordering: Mutex::default(),
            claims: Mutex::default(),
            gate: Mutex::default(),
            waiting: Mutex::default(),
            applied_policy,
            curator: Mutex::new(curator),
            upkeep: Mutex::default(),
            traffic: Traffic::default(),
            tasks: Tasks::default(),
        });
        if let Some(curator) = site.curator.lock().as_mut() {
            site.serve_successors(curator, &[]);
        }
        Ok(site)
    }

    /// For reading. Articles go in by [`admit`](Self::admit).
    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    /// What has come and gone.
    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    /// The supervisor of everything that runs for as long as the node does.
    pub fn tasks(&self) -> &Tasks {
        &self.tasks
    }

    /// The settings in force.
    pub fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    /// Puts new settings into force, also on open connections.
    pub fn configure(&self, settings: Settings) {
        *self.settings.write() = Arc::new(settings);
        self.reconfigured.raise();
    }

    /// Changes whenever the settings do.
    pub fn settings_changes(&self) -> Listener {
        self.reconfigured.listen()
    }

    /// Changes whenever there is something new to pass on.
    pub fn news(&self) -> Listener {
        self.news.listen()
    }

    /// What NNTP peers are sending.
    pub(crate) fn claims(&self) -> MutexGuard<'_, Claims> {
        self.claims.lock()
    }

    /// Fails when the disk is under the floor at which backfills pause.
    pub fn check_space(&self) -> Result<(), IntakeError> {
        let (free, floor) = (ByteSize(self.store.free_bytes()?), self.settings().limits.min_free);
        if free < floor { Err(IntakeError::LowSpace { free, floor }) } else { Ok(()) }
    }

    /// Curates articles, commits them and announces them. It blocks until they are durable.
    ///
    /// Callers that wait at the same time share one `fsync`: whoever goes next commits for all.
    pub fn admit(&self, arrivals: Vec<Arrival>) -> Result<Vec<Outcome>, IntakeError> {
        if self.store.is_read_only() {
            return Err(compeer_store::Error::ReadOnly.into());
        }
        let answer = Arc::new(OnceLock::new());
        self.waiting.lock().push(Waiter { arrivals, answer: answer.clone() });
        let mut turn = self.curator.lock();
        if answer.get().is_none() {
            self.commit_waiting(&mut turn);
        }
        answer.get().expect("this waiter was answered in this turn or an earlier one").clone()
    }

    fn commit_waiting(&self, turn: &mut Option<Curator>) {
        let mut waiters = std::mem::take(&mut *self.waiting.lock());
        let counts: Vec<_> = waiters.iter().map(|waiter| waiter.arrivals.len()).collect();
        let arrivals: Vec<_> = waiters.iter_mut().flat_map(|waiter| waiter.arrivals.drain(..)).collect();
        let committing = AssertUnwindSafe(|| self.curate_in(turn, |curator| self.commit(curator, arrivals)));
        let committed = catch_unwind(committing).unwrap_or_else(|panic| {
            self.tasks.note_failure("intake", &tasks::message_of(panic));
            // Its evidence may be half changed. The next batch opens it again, as after a crash.
            turn.take().into_iter().for_each(Curator::abandon);
            Err(compeer_store::Error::Refused("a fault in Compeer kept the articles out: see the log".into()))
        });
        let mut outcomes = committed.map_err(IntakeError::from);
        for (waiter, count) in waiters.iter().zip(counts) {
            let own = outcomes.as_mut().map(|all| all.drain(..count).collect());
            waiter.answer.get_or_init(|| own.map_err(|error| error.clone()));
        }
    }

    fn commit(&self, curator: &mut Curator, arrivals: Vec<Arrival>) -> compeer_store::Result<Vec<Outcome>> {
        let before = self.store.last_mark();
        let are_cancelled = self.store.obey_cancels(&arrivals, now())?;
        if self.store.last_mark() != before {
            self.serve_successors(curator, &arrivals);
            // A member may have the real article under a forgery's id.
            self.lifted.raise();
        }
        let refuses_no_archive = self.settings().policy.x_no_archive == NoArchive::Refuse;
        let mut refusals = Vec::with_capacity(arrivals.len());
        let mut wanted = Vec::with_capacity(arrivals.len());
        for (arrival, is_cancelled) in arrivals.into_iter().zip(are_cancelled) {
            if refuses_no_archive && arrival.article().head().asks_no_archive() {
                refusals.push(Some(Outcome::Declined));
            } else if is_cancelled {
                refusals.push(Some(Outcome::Removed));
            } else {
                refusals.push(None);
                wanted.push(arrival);
            }
        }
        let samples = self.traffic.samples(&wanted);
        let outcomes = curator.commit(wanted)?;
        self.traffic.note_received(samples, &outcomes);
        let mut outcomes = outcomes.into_iter();
        Ok(refusals.into_iter().filter_map(|refusal| refusal.or_else(|| outcomes.next())).collect())
    }

    /// Where a cancelled text stood in the way of another copy, serves that one. A failure must not stop intake.
    pub(crate) fn serve_successors(&self, curator: &mut Curator, coming: &[Arrival]) {
        if let Err(error) = self.commit_successors(curator, coming) {
            tracing::warn!("a copy that a cancelled text stood in the way of is not served yet: {error}");
        }
    }

    /// A successor may itself be a cancel, whose target has a successor in turn.
    fn commit_successors(&self, curator: &mut Curator, coming: &[Arrival]) -> compeer_store::Result<()> {
        loop {
            let successors = self.store.successors(coming)?;
            if successors.is_empty() {
                return Ok(());
            }
            let before = self.store.last_mark();
            let are_cancelled = self.store.obey_cancels(&successors, now())?;
            let has_cancelled_more = self.store.last_mark() != before;
            let standing = successors.into_iter().zip(are_cancelled).filter(|(_, is_cancelled)| !is_cancelled);
            curator.commit(standing.map(|(successor, _)| successor).collect())?;
            if !has_cancelled_more {
                return Ok(());
            }
        }
    }
}
