//! What a node takes from its machine: the time, chance, and threads to block. A simulation supplies its own.

use std::{
    cell::RefCell,
    marker::PhantomData,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::SystemTime,
};

use compeer_protocol::Time;
use rand::{
    RngExt, SeedableRng,
    distr::{Distribution, StandardUniform},
    rngs::Xoshiro256PlusPlus,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::JoinHandle,
    time::Instant,
};

thread_local!(static SIMULATION: RefCell<Option<Simulation>> = const { RefCell::new(None) });

tokio::task_local!(static WALL_CLOCK: Option<WallClock>);

struct Simulation {
    start_ms: u64,
    started: Instant,
    random: Xoshiro256PlusPlus,
}

/// Bytes to and from another machine.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// While this lasts, the nodes on its thread go by tokio's clock and a seed. Their secrets are then no secrets.
pub struct Simulated(PhantomData<*const ()>);

impl Simulated {
    /// Call it within a runtime of one thread.
    pub fn begin(Time(start): Time, seed: u64) -> Self {
        let random = SeedableRng::seed_from_u64(seed);
        SIMULATION.set(Some(Simulation { start_ms: start as u64 * 1000, started: Instant::now(), random }));
        Self(PhantomData)
    }
}

impl Drop for Simulated {
    fn drop(&mut self) {
        SIMULATION.set(None);
    }
}

/// The wall clock of one simulated machine. It is right until it is stepped.
#[derive(Clone, Default)]
pub struct WallClock {
    error_ms: Arc<AtomicI64>,
}

impl WallClock {
    /// Sets it forward, or back.
    pub fn step(&self, seconds: i64) {
        self.error_ms.fetch_add(seconds * 1000, Ordering::Relaxed);
    }

    /// Does work by this clock. So do the tasks that the work starts.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        WALL_CLOCK.sync_scope(Some(self.clone()), work)
    }

    /// The same for a task.
    pub fn over<Task: Future>(&self, task: Task) -> impl Future<Output = Task::Output> + use<Task> {
        WALL_CLOCK.scope(Some(self.clone()), task)
    }

    fn current() -> Option<Self> {
        WALL_CLOCK.try_with(Clone::clone).ok().flatten()
    }
}

/// Starts a task that, in a simulation, goes by its parent's wall clock.
pub(crate) fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    tokio::spawn(on_this_machine(task))
}

/// The same for a task that is started in another way.
pub(crate) fn on_this_machine<Task: Future>(task: Task) -> impl Future<Output = Task::Output> {
    WALL_CLOCK.scope(WallClock::current(), task)
}

fn simulated<T>(read: impl FnOnce(&mut Simulation) -> T) -> Option<T> {
    SIMULATION.with_borrow_mut(|simulation| simulation.as_mut().map(read))
}

/// The wall clock.
pub fn now() -> Time {
    Time((now_ms() / 1000) as i64)
}

/// The same, in milliseconds.
pub fn now_ms() -> u64 {
    match simulated(|simulation| simulation.start_ms + simulation.started.elapsed().as_millis() as u64) {
        Some(true_ms) => true_ms
            .saturating_add_signed(WallClock::current().map_or(0, |clock| clock.error_ms.load(Ordering::Relaxed))),
        None => SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64,
    }
}

pub(crate) fn random<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    simulated(|simulation| simulation.random.random()).unwrap_or_else(rand::random)
}

/// For work on the disk.
pub(crate) fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    if simulated(|_| ()).is_some() { work() } else { tokio::task::block_in_place(work) }
}
