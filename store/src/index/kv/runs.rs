//! The runs of one map: finding them in their folder, adding one, and merging them in the background.
//!
//! A run's name says which flushes it covers, and a merged run is durable before its inputs are deleted. So after a
//! crash the names alone tell which files count, and no list of them is kept.

use std::{
    fs::{File, TryLockError},
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use byteview::ByteView;
use parking_lot::{Condvar, Mutex};

use super::{
    layout::Layouts,
    rewrite::{Copying, newest_rows, without_old_values},
    run::Run,
    run_names::{Flushes, path_of_run, run_named, run_owning},
    run_writer::RunWriter,
    unfinished::Unfinished,
};
use crate::base::{
    disk,
    error::{At, Error, Result},
};

/// A merge takes at least this many runs. With more, rows are rewritten less often, but reads look into more runs.
const MIN_RUNS_IN_MERGE: usize = 4;
/// A smaller merge is done at once, by whoever flushes. Otherwise short commands would leave ever more small runs.
const MIN_BACKGROUND_MERGE_BYTES: u64 = 4 << 20;
/// While there are more runs than this, a flush waits a moment for merging, since every read looks into each.
const MAX_RUNS: usize = 20;
const LONGEST_WAIT_FOR_MERGING: Duration = Duration::from_secs(2);
/// After a failed merge, its oldest run is left alone for this long, so that the newer ones can still be merged.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(600);

pub(crate) struct Runs {
    folder: PathBuf,
    /// Two maps in one folder would overwrite each other's runs.
    folder_lock: File,
    pub(super) layouts: Layouts,
    /// The runs, oldest first.
    entries: Mutex<Vec<Entry>>,
    /// The same runs, newest first, for readers, who take no lock.
    newest_first: ArcSwap<Vec<Arc<Run>>>,
    /// The merges that an earlier process has left unfinished, and that have not been taken up again.
    unfinished: Mutex<Vec<Unfinished>>,
    merge_ended: Condvar,
    is_closing: AtomicBool,
    /// No merge that starts by itself takes this many bytes. All maps of a store share the value.
    pub(super) merge_limit: OnceLock<Arc<AtomicU64>>,
}

#[derive(Clone)]
struct Entry {
    flushes: Flushes,
    run: Arc<Run>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    Merging,
    FailedAt(Instant),
}

impl Entry {
    fn can_be_merged(&self) -> bool {
        match self.state {
            State::Idle => true,
            State::Merging => false,
            State::FailedAt(time) => time.elapsed() >= PAUSE_AFTER_FAILURE,
        }
    }
}

fn is_any_merging(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| entry.state == State::Merging)
}

/// Whether there are too many runs, and a merge that will make them fewer.
fn is_crowded(entries: &[Entry]) -> bool {
    entries.len() > MAX_RUNS && is_any_merging(entries)
}

fn lock(folder: &Path) -> Result<File> {
    disk::make_folder(folder)?;
    let lock = File::open(folder).at(folder)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(Error::IndexUnavailable("it is open already".into())),
        Err(TryLockError::Error(cause)) => Err(cause).at(folder),
    }
}

/// Deletes the files of the runs that are `needless`, whether those are whole or not.
fn delete_runs(folder: &Path, is_needless: impl Fn(&Flushes) -> bool) -> Result<()> {
    let mut names = disk::names_in(folder)?;
    names.retain(|name| run_owning(name).is_some_and(|flushes| is_needless(&flushes)));
    if names.is_empty() {
        return Ok(());
    }
    // Sorting puts `1-4.run` before `1-4.run.0`. So a crash cannot leave a run that seems whole and lacks a file.
    names.sort();
    // A killed process may have named a merged run without making that name durable.
    disk::sync_folder(folder)?;
    for name in names {
        disk::remove(&folder.join(name))?;
    }
    disk::sync_folder(folder)
}

impl Runs {
    pub(super) fn open(folder: &Path, layouts: Layouts) -> Result<Arc<Self>> {
        let folder_lock = lock(folder)?;
        let names = disk::open_folder(folder)?;
        // The first release kept its index in a database that has a file of this name.
        if names.iter().any(|name| name == "version") {
            return Err(Error::Index("it is of another version".into()));
        }
        let mut found: Vec<_> = names.iter().filter_map(|name| run_named(name)).collect();
        found.sort_by_key(|flushes| (*flushes.start(), u64::MAX - flushes.end()));
        let mut entries = Vec::<Entry>::new();
        for flushes in found {
            let covered = entries.last().map_or(0, |last| *last.flushes.end());
            let path = path_of_run(folder, &flushes);
            if *flushes.start() > covered + 1 {
                return Err(Error::Index(format!("the file before {path:?} is missing")));
            } else if *flushes.end() > covered {
                entries.push(Entry { flushes, run: Arc::new(Run::open(&path, &layouts)?), state: State::Idle });
            }
        }
        let sizes: Vec<_> = entries.iter().map(|entry| (entry.flushes.clone(), entry.run.bytes())).collect();
        let unfinished = Unfinished::find_all(folder, &names, &sizes);
        let kept: Vec<_> =
            entries.iter().map(|entry| &entry.flushes).chain(unfinished.iter().map(|merge| &merge.flushes)).collect();
        delete_runs(folder, |flushes| !kept.contains(&flushes))?;
        let runs = Self {
            folder: folder.to_owned(),
            folder_lock,
            layouts,
            entries: Mutex::new(entries),
            newest_first: ArcSwap::default(),
            unfinished: Mutex::new(unfinished),
            merge_ended: Condvar::new(),
            is_closing: AtomicBool::new(false),
            merge_limit: OnceLock::new(),
        };
        runs.show_to_readers(&runs.entries.lock());
        Ok(Arc::new(runs))
    }

    pub(super) fn newest_first(&self) -> arc_swap::Guard<Arc<Vec<Arc<Run>>>> {
        self.newest_first.load()
    }

    /// The layouts with which the run of these flushes is written.
    fn layouts_for(&self, flushes: &Flushes) -> Layouts {
        if *flushes.start() == 1 { self.layouts.for_oldest_run() } else { self.layouts.clone() }
    }

    fn show_to_readers(&self, entries: &[Entry]) {
        self.newest_first.store(Arc::new(entries.iter().rev().map(|entry| entry.run.clone()).collect()));
    }

    /// Adds the run that `fill` writes, and starts a merge if one is due. Only one caller at a time may add.
    pub(super) fn add(self: &Arc<Self>, fill: impl FnOnce(&mut RunWriter) -> Result<()>) -> Result<()> {
        let flush = self.entries.lock().last().map_or(1, |last| last.flushes.end() + 1);
        let path = path_of_run(&self.folder, &(flush..=flush));
        let mut writer = RunWriter::create(&path, &self.layouts_for(&(flush..=flush)))?;
        fill(&mut writer)?;
        writer.finish()?;
        let entry =
            Entry { flushes: flush..=flush, run: Arc::new(Run::open(&path, &self.layouts)?), state: State::Idle };
        {
            let mut entries = self.entries.lock();
            entries.push(entry);
            self.show_to_readers(&entries);
        }
        self.start_due_merges();
        self.merge_ended.wait_while_for(
            &mut self.entries.lock(),
            |entries| is_crowded(entries),
            LONGEST_WAIT_FOR_MERGING,
        );
        Ok(())
    }

    fn start_due_merges(self: &Arc<Self>) {
        let limit = self.merge_limit.get().map_or(u64::MAX, |limit| limit.load(Ordering::Relaxed));
        // A merge needs room for a second copy of its runs, and must leave as much again for the archive.
        let room = fs4::available_space(&self.folder).unwrap_or_default() / 2;
        self.give_up_unfinished(|merge| merge.input_bytes >= limit || merge.bytes_to_come() >= room);
        let mut large = self.claim_unfinished();
        if let Some(small) = self.claim_due_merge(limit.min(MIN_BACKGROUND_MERGE_BYTES)) {
            small.run_and_log();
        }
        large.extend(self.claim_due_merge(limit.min(room)));
        for merge in large {
            if let Err(error) = thread::Builder::new().name("merge".into()).spawn(|| merge.run_and_log()) {
                tracing::warn!("cannot start merging the index's files: {error}");
            }
        }
    }

    /// Frees the room of the unfinished merges that are too large for a new limit.
    pub(crate) fn keep_unfinished_below(&self, bytes: u64) {
        self.give_up_unfinished(|merge| merge.input_bytes >= bytes);
    }

    fn give_up_unfinished(&self, is_too_large: impl Fn(&Unfinished) -> bool) {
        let mut unfinished = self.unfinished.lock();
        for merge in unfinished.extract_if(.., |merge| is_too_large(merge)) {
            if let Err(error) = delete_runs(&self.folder, |flushes| *flushes == merge.flushes) {
                tracing::warn!("cannot delete a part of the index that is of no more use: {error}");
            }
        }
    }

    fn claim_unfinished(self: &Arc<Self>) -> Vec<Merge> {
        let mut entries = self.entries.lock();
        let mut merges = Vec::new();
        for Unfinished { flushes, .. } in std::mem::take(&mut *self.unfinished.lock()) {
            let first = entries.partition_point(|entry| entry.flushes.start() < flushes.start());
            let end = entries.partition_point(|entry| entry.flushes.end() <= flushes.end());
            merges.push(Merge::claim(self, &mut entries[first..end], Start::Resumed));
        }
        merges
    }

    /// The merge that is due starts with the oldest run that is no larger than all newer ones together. So each run
    /// that stays is larger than all after it, and their number grows only with the logarithm of the map's size.
    /// Only the newest runs that have less than `max_bytes` together are considered.
    fn claim_due_merge(self: &Arc<Self>, max_bytes: u64) -> Option<Merge> {
        let mut entries = self.entries.lock();
        let mut newer_bytes = 0;
        let mut start = None;
        for (place, entry) in entries.iter().enumerate().rev().take_while(|(_, entry)| entry.can_be_merged()) {
            if newer_bytes + entry.run.bytes() >= max_bytes {
                break;
            }
            if entry.run.bytes() <= newer_bytes {
                start = Some(place);
            }
            newer_bytes += entry.run.bytes();
        }
        let inputs = &mut entries[start?..];
        if inputs.len() < MIN_RUNS_IN_MERGE {
            return None;
        }
        Some(Merge::claim(self, inputs, Start::Anew))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.newest_first().iter().map(|run| run.bytes()).sum()
    }

    /// Merges all runs into one, so that no deleted or replaced row stays on the disk. Reads and flushes go on meanwhile.
    pub(crate) fn merge_all(self: &Arc<Self>) -> Result<()> {
        match self.claim_all()? {
            Some(all) if all.inputs.len() == 1 => all.finish(),
            Some(all) => all.run(),
            None => Ok(()),
        }
    }

    /// Erases from the disk every value but the newest that these keys have had. Reads and flushes go on meanwhile.
    pub(crate) fn erase_old_values(self: &Arc<Self>, keys: &[ByteView]) -> Result<()> {
        let Some(all) = self.claim_all()? else { return Ok(()) };
        // The files of an unfinished merge may have values that are about to be erased from its inputs.
        all.delete_covered()?;
        let newest = newest_rows(&all.newest_first(), keys)?;
        // The claimed runs are the oldest, and new ones are only added after them.
        for (place, input) in all.inputs.iter().enumerate() {
            let run = without_old_values(&input.run, &newest, &self.layouts_for(&input.flushes))?;
            let mut entries = self.entries.lock();
            entries[place].run = Arc::new(run);
            self.show_to_readers(&entries);
        }
        all.finish()
    }

    /// Waits for the merges that are under way, and then keeps all runs from being merged by anybody else.
    fn claim_all(self: &Arc<Self>) -> Result<Option<Merge>> {
        let mut entries = self.entries.lock();
        self.merge_ended.wait_while(&mut entries, |entries| is_any_merging(entries));
        if self.is_closing.load(Ordering::Relaxed) {
            return Err(Error::Interrupted);
        }
        if entries.is_empty() {
            return Ok(None);
        }
        self.unfinished.lock().clear();
        Ok(Some(Merge::claim(self, &mut entries, Start::Anew)))
    }

    /// Suspends the merges that are under way, and lets go of the folder. If there are too many runs, as after a series of
    /// short commands whose merges got nowhere, the merges are finished first.
    pub(super) fn close(&self) {
        let mut entries = self.entries.lock();
        self.merge_ended.wait_while(&mut entries, |entries| is_crowded(entries));
        self.is_closing.store(true, Ordering::Relaxed);
        self.merge_ended.wait_while(&mut entries, |entries| is_any_merging(entries));
        // Closing the file would not be enough while a child process that is just starting has a copy of it.
        self.folder_lock.unlock().ok();
    }
}

/// Neighbouring runs that are marked as merging. Dropping this lifts the marks, whatever has become of the merge.
struct Merge {
    runs: Arc<Runs>,
    inputs: Vec<Entry>,
    start: Start,
    is_done: bool,
}

enum Start {
    Anew,
    /// The merge goes on after the files that an earlier process has left.
    Resumed,
}

impl Merge {
    fn claim(runs: &Arc<Runs>, inputs: &mut [Entry], start: Start) -> Self {
        for input in inputs.iter_mut() {
            input.state = State::Merging;
        }
        Self { runs: runs.clone(), inputs: inputs.to_vec(), start, is_done: false }
    }

    fn flushes(&self) -> Flushes {
        *self.inputs[0].flushes.start()..=*self.inputs[self.inputs.len() - 1].flushes.end()
    }

    fn run_and_log(self) {
        match self.run() {
            Ok(()) | Err(Error::Interrupted) => {}
            Err(error) => tracing::warn!("cannot merge the index's files: {error}"),
        }
    }

    fn newest_first(&self) -> Vec<Arc<Run>> {
        self.inputs.iter().rev().map(|input| input.run.clone()).collect()
    }

    fn run(self) -> Result<()> {
        let flushes = self.flushes();
        let merged = Entry { flushes: flushes.clone(), run: Arc::new(self.write()?), state: State::Merging };
        {
            let mut entries = self.runs.entries.lock();
            entries.retain(|entry| !flushes.contains(entry.flushes.start()));
            let place = entries.partition_point(|entry| entry.flushes.start() < flushes.start());
            entries.insert(place, merged);
            self.runs.show_to_readers(&entries);
        }
        self.finish()
    }

    fn write(&self) -> Result<Run> {
        let Runs { folder, is_closing, .. } = &*self.runs;
        let layouts = &self.runs.layouts_for(&self.flushes());
        let path = path_of_run(folder, &self.flushes());
        let mut writer = match self.start {
            Start::Anew => {
                // Files of an earlier try must not be taken for this one's.
                self.delete_covered()?;
                RunWriter::create(&path, layouts)?
            }
            Start::Resumed => RunWriter::resume(&path, layouts)?,
        };
        // A deletion only hides rows of older runs, so the oldest run needs none.
        let keeps_deletions = *self.flushes().start() > 1;
        let copying = Copying { newest_first: &self.newest_first(), keeps_deletions, is_stopping: is_closing };
        match copying.run(&mut writer) {
            Ok(()) => writer.finish()?,
            Err(Error::Interrupted) => {
                writer.suspend();
                return Err(Error::Interrupted);
            }
            Err(error) => return Err(error),
        }
        Run::open(&path, layouts)
    }

    fn finish(mut self) -> Result<()> {
        self.delete_covered()?;
        self.is_done = true;
        Ok(())
    }

    /// Deletes the files within the claimed flushes that belong to no current run. Going by the names also finds what an
    /// earlier merge has failed to delete.
    fn delete_covered(&self) -> Result<()> {
        let claimed = self.flushes();
        let current: Vec<_> = self.runs.entries.lock().iter().map(|entry| entry.flushes.clone()).collect();
        let is_within = |flushes: &Flushes| claimed.contains(flushes.start()) && claimed.contains(flushes.end());
        delete_runs(&self.runs.folder, |flushes| is_within(flushes) && !current.contains(flushes))
    }
}

impl Drop for Merge {
    fn drop(&mut self) {
        let flushes = self.flushes();
        for entry in self.runs.entries.lock().iter_mut().filter(|entry| flushes.contains(entry.flushes.start())) {
            let is_oldest = entry.flushes.start() == flushes.start();
            entry.state = if is_oldest && !self.is_done { State::FailedAt(Instant::now()) } else { State::Idle };
        }
        self.runs.merge_ended.notify_all();
    }
}
