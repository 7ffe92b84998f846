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
use parking_lot::{Mutex, RwLock};

use super::{names::PackName, packs::Packs, rewrite::Rewrite};
use crate::base::{error::Result, position::Seq};

/// The sealing thread yields the processor to intake and readers, but comes before the indexing for search.
const NICENESS: i32 = 15;
/// How soon a sealing that failed, as on a full disk, is tried again.
const RETRY: Duration = Duration::from_secs(300);
/// A commit with this many news articles from feeds is a sign of a burst, as when a peer sends its backlog.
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
    /// Each thread that is sealing a pack holds this for reading. Holding it for writing pauses all sealing.
    sealing: RwLock<()>,
    /// The packs that are being sealed just now.
    claimed: Mutex<BTreeSet<PackName>>,
    is_stopping: AtomicBool,
    /// Whether a burst has shown itself since the thread last looked.
    has_burst: AtomicBool,
    /// Why the thread's last try failed, if it did.
    failure: Mutex<Option<String>>,
}

/// One thread's right to seal a pack, which lasts until this is dropped.
struct Claim<'a> {
    claimed: &'a Mutex<BTreeSet<PackName>>,
    name: PackName,
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.claimed.lock().remove(&self.name);
    }
}

impl Sealer {
    pub(super) fn start(packs: Arc<Packs>) -> io::Result<Self> {
        let shared = Arc::new(Shared {
            packs,
            sealing: RwLock::default(),
            claimed: Mutex::default(),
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

    /// Tells the thread how many news articles a commit had from feeds.
    /// A backfill is not counted: it ends only when its packs are sealed, so sealing them later would not speed it up.
    pub(super) fn note_fed_news(&self, articles: usize) {
        if articles >= BURST_ARTICLES {
            self.shared.has_burst.store(true, Ordering::Relaxed);
        }
    }

    /// Returns once every pack that is due now has been sealed. The caller shares that work with the sealing thread.
    pub(super) fn finish(&self) -> Result<()> {
        let sealed = self.seal_due();
        if sealed.is_err() {
            // The thread tries again, and reports its failure to `compeer status`.
            self.wake();
        }
        sealed
    }

    fn seal_due(&self) -> Result<()> {
        let shared = &*self.shared;
        let latest = shared.packs.due_for_sealing().last().map_or(Seq(0), |name| name.first);
        self.wake();
        let mut has_sealed = true;
        while has_sealed {
            has_sealed = shared.seal_oldest(latest)?;
        }
        // This waits for the thread's last pack, and tries that again if the thread has failed.
        self.while_paused(|| {
            for name in shared.packs.due_for_sealing().into_iter().filter(|name| name.first <= latest) {
                shared.seal(name)?;
            }
            Ok(())
        })
    }

    /// Writes a new generation of a pack without these records, and without what cannot be read.
    /// Call it [while paused](Self::while_paused).
    pub(super) fn rewrite(&self, name: PackName, left_out: &BTreeSet<Seq>) -> Result<()> {
        self.shared.rewrite(name, left_out, HashMap::new())
    }

    /// Runs `work` while no pack can change its generation.
    pub(super) fn while_paused<T>(&self, work: impl FnOnce() -> T) -> T {
        let _sealing = self.shared.sealing.write();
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
            let has_sealed = self.seal_oldest(Seq(u64::MAX))?;
            if !has_sealed {
                break;
            }
        }
        Ok(())
    }

    /// Seals the oldest due pack that no other thread has claimed, and gives whether there was one. Packs whose first
    /// record is after `latest` are left alone.
    fn seal_oldest(&self, latest: Seq) -> Result<bool> {
        let _sealing = self.sealing.read();
        let Some(claim) = self.claim_oldest(latest) else { return Ok(false) };
        self.seal(claim.name)?;
        Ok(true)
    }

    fn claim_oldest(&self, latest: Seq) -> Option<Claim<'_>> {
        let mut claimed = self.claimed.lock();
        let is_free = |name: &PackName| name.first <= latest && !claimed.contains(name);
        let name = self.packs.due_for_sealing().into_iter().find(is_free)?;
        claimed.insert(name);
        Some(Claim { claimed: &self.claimed, name })
    }

    /// Even at a low priority, sealing would take a quarter off the rate of a feed that keeps two cores busy.
    fn give_way_to_burst(&self) {
        while self.has_burst.swap(false, Ordering::Relaxed) && self.packs.due_for_sealing().len() < MAX_PACKS_WAITING {
            thread::sleep(BURST_PAUSE);
        }
    }

    fn seal(&self, name: PackName) -> Result<()> {
        self.rewrite(name, &BTreeSet::new(), self.packs.known_contents(name))
    }

    /// Writes the next generation of a pack, without the records in `left_out`, and makes it the current one.
    fn rewrite(&self, old: PackName, left_out: &BTreeSet<Seq>, fresh: HashMap<Seq, ContentPrefix>) -> Result<()> {
        Rewrite { packs: &self.packs, old, left_out, fresh, is_stopping: &self.is_stopping }.run()
    }
}
