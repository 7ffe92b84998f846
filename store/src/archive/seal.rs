//! Compresses full packs, off the path that acknowledges articles.

use std::{
    collections::BTreeSet,
    io::{self, BufWriter},
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    chunk::{ChunkWriter, Packing, RecordPlace},
    names::PackName,
    packs::Packs,
    record::Record,
    table::{self, TableRow},
};
use crate::base::{
    disk,
    error::{At, Error, Result},
    position::Seq,
};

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
        self.shared.seal(name, left_out)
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
            self.seal(name, &BTreeSet::new())?;
        }
        Ok(())
    }

    /// Writes the next generation of a pack, without the records in `left_out`, and makes it the current one.
    fn seal(&self, old: PackName, left_out: &BTreeSet<Seq>) -> Result<()> {
        self.packs.heal(old)?;
        let new = PackName { generation: old.generation + 1, ..old };
        let path = self.packs.path(new, "gz");
        let _local = self.packs.local_copy(old)?;
        let mut rows = self.packs.rows(old)?;
        let records = self.read_by_group(old, &rows)?;
        let contents = self.packs.known_contents(old);
        let draft = disk::draft_of(&path)?;
        let mut writer = ChunkWriter::new(BufWriter::new(draft.as_file()), 0, Packing::Compressed).at(&path)?;
        // A record that cannot be read keeps its row, without a place, so that the table still says what was lost.
        for (seq, slot) in old.seqs().zip(&mut rows) {
            if left_out.contains(&seq) {
                *slot = None;
            } else if let Some(row) = slot {
                row.place = RecordPlace::default();
            }
        }
        for Record { header, article } in records.into_iter().filter(|record| !left_out.contains(&record.header.seq)) {
            if self.is_stopping.load(Ordering::Relaxed) {
                return Ok(());
            }
            writer.push(&header, &article).at(&path)?;
            let content = contents.get(&header.seq).copied().unwrap_or_else(|| table::content_of(&article));
            rows[(header.seq.0 - old.first.0) as usize] = Some(TableRow::of(&header, content, RecordPlace::default()));
        }
        let (out, places) = writer.finish().at(&path)?;
        out.into_inner().map_err(|failure| failure.into_error()).at(&path)?;
        for (seq, place) in places {
            if let Some(row) = &mut rows[(seq.0 - old.first.0) as usize] {
                row.place = place;
            }
        }
        table::write(&self.packs.path(new, "table"), draft.path(), new.first, &rows)?;
        disk::publish(draft, &path)?;
        self.packs.supersede(old, new)
    }

    /// Reads a pack's sound records into memory, and orders them by their first group, since a group's articles compress
    /// well and are read together. If any record is damaged, a copy of the pack is set aside.
    fn read_by_group(&self, name: PackName, rows: &[Option<TableRow>]) -> Result<Vec<Record>> {
        let place_of = |row: &Option<TableRow>| row.as_ref().map(|row| row.place).unwrap_or_default();
        let mut places: Vec<_> = name.seqs().zip(rows.iter().map(place_of)).collect();
        // In the order of the file, each chunk is expanded only once.
        places.sort_by_key(|(_, place)| place.offset);
        let mut records = Vec::with_capacity(places.len());
        let mut is_damaged = false;
        for (seq, place) in places {
            let should_be_there = !name.is_sealed() || place.length > 0;
            match self.packs.read(seq) {
                Err(Error::Damaged(_)) => is_damaged |= should_be_there,
                record => records.push(record?),
            }
        }
        if is_damaged {
            self.packs.keep_copy(name)?;
        }
        records.sort_by_cached_key(|Record { header, .. }| {
            (header.numbers.0.first().map(|(group, _)| group.clone()), header.seq)
        });
        Ok(records)
    }
}
