//! The archive as a folder.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{Archive, Frame, Header, Journal, Packs, Record, Replayed, Seq, packs::OpenPack, seal::Sealer};
use crate::{Result, error::At};

const PACK_BYTES: u64 = 64 << 20;

pub(crate) struct Files {
    folder: PathBuf,
    packs: Arc<Packs>,
    tail: Mutex<Tail>,
    journal: Mutex<Journal>,
    sealer: Sealer,
}

struct Tail {
    pack: OpenPack,
    /// A new pack may exist by now, so the old one takes no more records.
    is_closed: bool,
}

impl Files {
    /// Mends whatever a crash has left.
    pub(crate) fn open(folder: &Path) -> Result<Self> {
        let (packs, pack) = Packs::open(folder)?;
        let (packs, tail) = (Arc::new(packs), Mutex::new(Tail { pack, is_closed: false }));
        let journal = Mutex::new(Journal::open(folder)?);
        Ok(Self { folder: folder.to_owned(), sealer: Sealer::start(packs.clone()), packs, tail, journal })
    }

    fn close_pack(&self, tail: &mut Tail) -> Result<()> {
        tail.is_closed = true;
        *tail = Tail { pack: self.packs.start_pack(tail.pack.next)?, is_closed: false };
        self.sealer.wake();
        Ok(())
    }
}

impl Archive for Files {
    fn resume_after(&self, last: Seq) -> Result<()> {
        let tail = &mut *self.tail.lock();
        if last >= tail.pack.next {
            tail.pack = self.packs.start_pack(last.next())?;
        }
        self.sealer.wake();
        Ok(())
    }

    fn last_seq(&self) -> Seq {
        Seq(self.tail.lock().pack.next.0 - 1)
    }

    fn append(&self, records: &[(&Header, &[u8])]) -> Result<()> {
        let tail = &mut *self.tail.lock();
        if tail.pack.bytes() >= PACK_BYTES || tail.is_closed {
            self.close_pack(tail)?;
        }
        self.packs.append(&mut tail.pack, records)
    }

    fn read(&self, seq: Seq) -> Result<Record> {
        self.packs.read(seq)
    }

    fn replay(&self, after: Seq, visit: &mut dyn FnMut(Seq, Replayed) -> Result<()>) -> Result<()> {
        self.sealer.while_paused(|| self.packs.replay(after, visit))
    }

    fn last_frame(&self) -> u64 {
        self.journal.lock().last_frame()
    }

    fn append_frame(&self, frame: &Frame) -> Result<()> {
        self.journal.lock().append(frame)
    }

    fn frames_after(&self, n: u64) -> Box<dyn Iterator<Item = Result<Frame>> + '_> {
        Box::new(self.journal.lock().frames_after(n))
    }

    fn seal(&self) -> Result<()> {
        let mut tail = self.tail.lock();
        if !tail.pack.is_empty() {
            self.close_pack(&mut tail)?;
        }
        drop(tail);
        self.sealer.finish()
    }

    fn erase(&self, records: &BTreeSet<Seq>) -> Result<()> {
        self.sealer.erase(records)
    }

    fn free_bytes(&self) -> Result<u64> {
        fs4::available_space(&self.folder).at(&self.folder)
    }
}
