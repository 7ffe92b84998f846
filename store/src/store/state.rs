//! The parts of an open store, and the steps that every write goes through.

use std::{collections::BTreeSet, fs::File, sync::Arc};

use arc_swap::ArcSwap;
use compeer_protocol::{Time, article::Charsets};
use parking_lot::{Mutex, RwLock};

use super::{allowance::Allowance, ledger::Ledger};
use crate::{
    archive::{
        event::{Event, Frame},
        interface::Archive,
    },
    base::{
        error::{Error, Result},
        place::Place,
        position::Seq,
    },
    index::{articles::Index, recovery, search::catalogue::Search},
};

pub(crate) const INDEX: &str = "articles";

/// The archive, its index and the ledger. One process has it at a time.
pub struct Store {
    /// Where the index is kept, with whatever else is derived from the archive.
    pub(crate) tables: Place,
    /// This is held for the whole of each write, so that there is one writer at a time.
    pub(crate) writer: Mutex<Writer>,
    pub(crate) index: RwLock<Index>,
    /// This is held while another index is built beside the one in use.
    pub(crate) reindexing: Mutex<()>,
    pub(crate) archive: Box<dyn Archive>,
    pub(crate) ledger: Ledger,
    /// Records that reading has found damaged, and that nobody has looked into.
    pub(crate) suspects: Mutex<BTreeSet<Seq>>,
    pub(crate) search: Search,
    pub(crate) allowance: Allowance,
    pub(super) charsets: ArcSwap<Charsets>,
    /// The lock on the data directory is the last field, so that it is released last.
    _lock: Option<File>,
}

pub(crate) struct Writer {
    /// Whether the index lacks part of something durable. Its counters then cannot be trusted until a restart.
    pub(crate) is_index_behind: bool,
}

impl Writer {
    /// Fails if the index is behind.
    /// It must then be neither added to nor written, and the next start goes on from its last sound state.
    pub(crate) fn check_index(&self) -> Result<()> {
        if self.is_index_behind { Err(Error::Index("it missed a change".into())) } else { Ok(()) }
    }

    /// Makes something durable, then indexes it. Should either step panic, or the second fail, the index stays marked
    /// as behind, so that no number is drawn twice.
    pub(super) fn append_and_index(
        &mut self,
        append: impl FnOnce() -> Result<()>,
        index: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let was_behind = self.is_index_behind;
        self.is_index_behind = true;
        let appended = append();
        if appended.is_ok() {
            index()?;
        }
        self.is_index_behind = was_behind;
        appended
    }
}

impl Store {
    /// Opens the index and the ledger under `home`, and brings the index level with the archive.
    pub(crate) fn assemble(
        archive: Box<dyn Archive>,
        home: &Place,
        lock: Option<File>,
        now: Time,
    ) -> Result<Arc<Self>> {
        let tables = home.join("index");
        let index = recovery::open_index(&tables.join(INDEX), &*archive, now)?;
        let last = index.read().progress.seq;
        let epoch = index.read().progress.epoch;
        archive.resume_after(last)?;
        let ledger = Ledger::open(&home.join("ledger"), last, epoch)?;
        let allowance = Allowance::default();
        index.read().kv.limit_merges(&allowance.merge_bytes);
        Ok(Arc::new(Self {
            tables,
            writer: Mutex::new(Writer { is_index_behind: false }),
            index,
            reindexing: Mutex::default(),
            archive,
            ledger,
            suspects: Mutex::default(),
            search: Search::default(),
            allowance,
            charsets: ArcSwap::default(),
            _lock: lock,
        }))
    }

    /// Flushes the index if that is due.
    /// This comes before a write, so that its failure never hides that the write succeeded.
    pub(crate) fn prepare(&self, writer: &Writer) -> Result<()> {
        writer.check_index()?;
        Index::relieve(&self.index)
    }

    /// Appends events to the journal as one frame, and indexes them.
    pub(crate) fn journal(&self, writer: &mut Writer, events: Vec<Event>, time: Time) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        let time = self.index.read().progress.stamp(time);
        let frame = Frame { n: self.archive.last_frame() + 1, after: self.archive.last_seq(), time, events };
        writer.append_and_index(|| self.archive.append_frame(&frame), || self.index.write().apply_frame(&frame))
    }

    /// Compresses everything committed so far, and returns when that is done.
    pub fn seal(&self) -> Result<()> {
        self.flush(&self.writer.lock())?;
        self.archive.seal()
    }

    fn flush(&self, writer: &Writer) -> Result<()> {
        // The index is flushed after any new record,
        // since only it can name what is lost from a pack that has no table yet.
        let is_due = !writer.is_index_behind && self.index.read().has_much_pending();
        if is_due { Index::flush(&self.index) } else { Ok(()) }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Err(error) = self.flush(&self.writer.lock()) {
            tracing::warn!("the index will catch up at the next start: {error}");
        }
    }
}
