//! One data directory, and the two ways to change it.

use std::{collections::BTreeSet, fs::File, sync::Arc};

use compeer_protocol::Time;
use parking_lot::{Mutex, RwLock};

use super::ledger::Ledger;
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
    index::{
        articles::{FLUSH_BYTES, Index},
        recovery,
        search::catalogue::Search,
    },
};

pub(crate) const INDEX: &str = "articles";

/// The archive, its index and the ledger. One process has it at a time.
pub struct Store {
    /// Of the index, and of whatever else is derived.
    pub(crate) tables: Place,
    pub(crate) writer: Mutex<Writer>,
    pub(crate) index: RwLock<Index>,
    pub(crate) archive: Box<dyn Archive>,
    pub(crate) ledger: Ledger,
    /// Records that reading has found damaged, and that nobody has looked into.
    pub(crate) suspects: Mutex<BTreeSet<Seq>>,
    pub(crate) search: Search,
    /// Last, so that it is released last.
    _lock: Option<File>,
}

pub(crate) struct Writer {
    /// The index lacks part of something durable, so its counters cannot be trusted until a restart.
    pub(crate) is_index_behind: bool,
}

impl Writer {
    /// An index that is behind must be neither added to nor written. The next start goes on from its last sound state.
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
        let was_behind = std::mem::replace(&mut self.is_index_behind, true);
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
        Ok(Arc::new(Self {
            tables,
            writer: Mutex::new(Writer { is_index_behind: false }),
            index,
            archive,
            ledger,
            suspects: Mutex::default(),
            search: Search::default(),
            _lock: lock,
        }))
    }

    /// Housekeeping comes before a write, so that its failure never hides that the write succeeded.
    pub(crate) fn prepare(&self, writer: &Writer) -> Result<()> {
        writer.check_index()?;
        let is_due = self.index.read().kv.pending_bytes() >= FLUSH_BYTES;
        if is_due { Index::flush(&self.index) } else { Ok(()) }
    }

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
        // Only the index can name what is lost from a pack that has no table yet.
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
