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
/// A commit of this many articles of news is a sign of a burst, as when a peer sends its backlog.
const BURST_ARTICLES: usize = 128;
/// A burst counts as over after this long without such a commit.
const BURST_PAUSE: Duration = Duration::from_millis(250);
/// Sealing waits for a burst only while fewer packs than this are due, since a start must read through each of them.
const MAX_PACKS_WAITING: usize = 8;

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
    /// Whether a burst has shown itself since the thread last looked.
    has_burst: AtomicBool,
    /// Why the thread's last try failed, if it did.
    failure: Mutex<Option<String>>,
}

impl Sealer {
    pub(super) fn start(packs: Arc<Packs>) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            packs,
            sealing: Mutex::default(),
            is_stopping: false.into(),
            has_burst: false.into(),
            failure: Mutex::default(),
        });
        let for_thread = shared.clone();
        let thread = thread::Builder::new().name("sealing".into()).spawn(move || for_thread.keep_sealing())?;
        Ok(Self { shared, thread: Some(thread) })
    }

    /// Why a full pack is still not sealed, if that has failed.
    pub(super) fn failure(&self) -> Option<String> {
        self.shared.packs.due_for_sealing().first()?;
        self.shared.failure.lock().clone()
    }

    pub(super) fn wake(&self) {
        if let Some(thread) = &self.thread {
            thread.thread().unpark();
        }
    }

    /// Tells the thread how many articles of news a commit had.
    pub(super) fn note_news(&self, articles: usize) {
        if articles >= BURST_ARTICLES {
            self.shared.has_burst.store(true, Ordering::Relaxed);
        }
    }

    /// Returns once every pack but the open one is sealed. If several are due, a second thread helps.
    pub(super) fn finish(&self) -> Result<()> {
        let shared = &*self.shared;
        let _sealing = shared.sealing.lock();
        let due = shared.packs.due_for_sealing();
        let (own, of_helper) = due.split_at(due.len().div_ceil(2));
        if of_helper.is_empty() {
            return shared.seal_each(own);
        }
        thread::scope(|scope| {
            let helper = scope.spawn(|| shared.seal_each(of_helper));
            let sealed = shared.seal_each(own);
            sealed.and(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
        })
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
        while !self.is_stopping.load(Ordering::Relaxed) {
            self.give_way_to_burst();
            let _sealing = self.sealing.lock();
            let Some(&oldest) = self.packs.due_for_sealing().first() else { break };
            self.seal_each(&[oldest])?;
        }
        Ok(())
    }

    /// Even at a low priority, sealing would take a quarter off the rate of a feed that keeps two cores busy.
    fn give_way_to_burst(&self) {
        while self.has_burst.swap(false, Ordering::Relaxed) && self.packs.due_for_sealing().len() < MAX_PACKS_WAITING {
            thread::sleep(BURST_PAUSE);
        }
    }

    fn seal_each(&self, names: &[PackName]) -> Result<()> {
        for &name in names {
            self.rewrite(name, &BTreeSet::new(), self.packs.known_contents(name))?;
        }
        Ok(())
    }

    /// Writes the next generation of a pack, without the records in `left_out`, and makes it the current one.
    fn rewrite(&self, old: PackName, left_out: &BTreeSet<Seq>, fresh: HashMap<Seq, ContentPrefix>) -> Result<()> {
        Rewrite { packs: &self.packs, old, left_out, fresh, is_stopping: &self.is_stopping }.run()
    }
}
