//! What a node takes from its machine: the time, random numbers, and threads to block. A simulation supplies its own.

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

/// A connection that carries bytes to and from another machine.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// Until this guard is dropped, the nodes on its thread take the time from tokio's clock, and random numbers from a seed.
/// Whoever knows the seed can then work out their keys, so it is for simulations only.
pub struct Simulated(PhantomData<*const ()>);

impl Simulated {
    /// Starts a simulation whose wall clock reads `start`. Call it within a runtime of one thread.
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
    /// Sets the clock forward, or with a negative number back.
    pub fn step(&self, seconds: i64) {
        self.error_ms.fetch_add(seconds * 1000, Ordering::Relaxed);
    }

    /// Runs `work` with this as its wall clock. Tasks that the work starts inherit the clock.
    pub fn during<T>(&self, work: impl FnOnce() -> T) -> T {
        WALL_CLOCK.sync_scope(Some(self.clone()), work)
    }

    /// Wraps a task so that this is its wall clock.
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

/// Wraps a task so that it goes by the caller's wall clock. It is for tasks that are not started with [`spawn`].
pub(crate) fn on_this_machine<Task: Future>(task: Task) -> impl Future<Output = Task::Output> {
    WALL_CLOCK.scope(WallClock::current(), task)
}

fn simulated<T>(read: impl FnOnce(&mut Simulation) -> T) -> Option<T> {
    SIMULATION.with_borrow_mut(|simulation| simulation.as_mut().map(read))
}

/// The time by the wall clock.
pub fn now() -> Time {
    Time((now_ms() / 1000) as i64)
}

/// The time by the wall clock, in milliseconds since 1970.
pub fn now_ms() -> u64 {
    let Some(true_ms) = simulated(|simulation| simulation.start_ms + simulation.started.elapsed().as_millis() as u64)
    else {
        return SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    };
    let error_ms = WallClock::current().map_or(0, |clock| clock.error_ms.load(Ordering::Relaxed));
    true_ms.saturating_add_signed(error_ms)
}

pub(crate) fn random<T>() -> T
where
    StandardUniform: Distribution<T>,
{
    simulated(|simulation| simulation.random.random()).unwrap_or_else(rand::random)
}

/// Has another thread do work that waits for the disk. A simulation has one thread, and does it at once.
pub(crate) fn spawn_blocking(work: impl FnOnce() + Send + 'static) {
    if simulated(|_| ()).is_some() { work() } else { drop(tokio::task::spawn_blocking(work)) }
}

/// Runs work that waits for the disk, without holding up the other tasks. A simulation has one thread, and just runs it.
pub(crate) fn block_in_place<T>(work: impl FnOnce() -> T) -> T {
    if simulated(|_| ()).is_some() { work() } else { tokio::task::block_in_place(work) }
}
