//! Compresses full packs, off the path that acknowledges articles.

use std::{
    collections::{BTreeSet, HashMap},
    io,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use compeer_protocol::ContentPrefix;
use parking_lot::Mutex;

use super::{names::PackName, packs::Packs, rewrite::Rewrite};
use crate::base::{error::Result, position::Seq};

/// The sealing thread yields the processor to intake and readers, but comes before the indexing for search.
const NICENESS: i32 = 15;
/// How soon a sealing that failed, as on a full disk, is tried again.
const RETRY: Duration = Duration::from_secs(300);

/// Seals in a thread of its own, from when it is first woken until it is dropped.
pub(super) struct Sealer {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

/// What the [`Sealer`] shares with its thread.
struct Shared {
    packs: Arc<Packs>,
    /// This is held while a pack is sealed, and while sealing is paused.
    sealing: Mutex<()>,
    is_stopping: AtomicBool,
    /// Why the thread's last try failed, if it did.
    failure: Mutex<Option<String>>,
}

impl Sealer {
    pub(super) fn start(packs: Arc<Packs>) -> io::Result<Self> {
        let shared =
            Arc::new(Shared { packs, sealing: Mutex::default(), is_stopping: false.into(), failure: Mutex::default() });
        let for_thread = shared.clone();
        let thread = thread::Builder::new().name("sealing".into()).spawn(move || for_thread.keep_sealing())?;
        Ok(Self { shared, thread: Some(thread) })
    }

    /// Why a full pack is still not sealed, if that has failed.
    pub(super) fn failure(&self) -> Option<String> {
        self.shared.packs.next_to_seal()?;
        self.shared.failure.lock().clone()
    }

    pub(super) fn wake(&self) {
        if let Some(thread) = &self.thread {
            thread.thread().unpark();
        }
    }

    /// Returns once every pack but the open one is sealed.
    pub(super) fn finish(&self) -> Result<()> {
        self.shared.seal_all()
    }

    /// Writes a new generation of a pack without these records, and without what cannot be read.
    /// Call it [while paused](Self::while_paused).
    pub(super) fn rewrite(&self, name: PackName, left_out: &BTreeSet<Seq>) -> Result<()> {
        self.shared.rewrite(name, left_out, HashMap::new())
    }

    /// Runs `work` while no pack can change its generation.
    pub(super) fn while_paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _sealing = self.shared.sealing.lock();
        work()
    }
}

impl Drop for Sealer {
    fn drop(&mut self) {
        self.shared.is_stopping.store(true, Ordering::Relaxed);
        self.wake();
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

impl Shared {
    /// Runs the sealing thread.
    /// It goes on after an error or a panic, since a pack is replaced only once its next generation is whole.
    fn keep_sealing(&self) {
        rustix::process::nice(NICENESS).ok();
        // Nothing is sealed until the store has opened, since recovery must see which packs were left unsealed.
        thread::park();
        while !self.is_stopping.load(Ordering::Relaxed) {
            let failure = match panic::catch_unwind(AssertUnwindSafe(|| self.seal_all())) {
                Ok(Ok(())) => None,
                Ok(Err(error)) => Some(error.to_string()),
                Err(_) => Some("sealing panicked, which is a fault in Compeer".into()),
            };
            if let Some(failure) = &failure {
                tracing::warn!("a pack stays uncompressed for now: {failure}");
            }
            *self.failure.lock() = failure;
            if !self.is_stopping.load(Ordering::Relaxed) {
                thread::park_timeout(RETRY);
            }
        }
    }

    fn seal_all(&self) -> Result<()> {
        let _sealing = self.sealing.lock();
        while let Some(name) = self.packs.next_to_seal()
            && !self.is_stopping.load(Ordering::Relaxed)
        {
            self.rewrite(name, &BTreeSet::new(), self.packs.known_contents(name))?;
        }
        Ok(())
    }

    /// Writes the next generation of a pack, without the records in `left_out`, and makes it the current one.
    fn rewrite(&self, old: PackName, left_out: &BTreeSet<Seq>, fresh: HashMap<Seq, ContentPrefix>) -> Result<()> {
        Rewrite { packs: &self.packs, old, left_out, fresh, is_stopping: &self.is_stopping }.run()
    }
}
