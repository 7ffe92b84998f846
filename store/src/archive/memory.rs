//! The archive in memory, for simulations.

use std::{
    collections::BTreeSet,
    io,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use byteview::ByteView;
use compeer_protocol::{Article, ShortKey, Time};
use parking_lot::RwLock;

use super::{
    backup::{Backup, Copied},
    event::{Frame, Replayed},
    findings::{CheckedPack, Findings},
    interface::Archive,
    record::{Header, Numbers, Record},
};
use crate::base::{
    error::{At, Error, Result},
    pool::Pool,
    position::Seq,
};

/// Stands in for a data directory. It keeps the archive from one [store](crate::Store::in_memory) to the next,
/// and neither the index nor the ledger.
#[derive(Default)]
pub struct MemoryDisk {
    pub(crate) pool: Arc<Pool>,
    contents: RwLock<Contents>,
    is_open: AtomicBool,
}

#[derive(Clone, Default)]
struct Contents {
    /// The records in order, from record 1. One that has been erased is `None`.
    records: Vec<Option<(Header, ByteView)>>,
    /// The journal's frames: for each, the record before it, its time, and its events as JSON.
    frames: Vec<(Seq, Time, Box<[ByteView]>)>,
}

struct MemoryArchive(Arc<MemoryDisk>);

impl MemoryDisk {
    /// Gives another disk with the same contents. Whatever both disks come to hold takes memory only once.
    pub fn copy(&self) -> Arc<Self> {
        Arc::new(Self { pool: self.pool.clone(), contents: self.contents.read().clone().into(), is_open: false.into() })
    }

    pub(crate) fn open(self: &Arc<Self>) -> Result<Box<dyn Archive>> {
        if self.is_open.swap(true, Ordering::Acquire) {
            return Err(Error::InUse("memory".into()));
        }
        Ok(Box::new(MemoryArchive(self.clone())))
    }
}

impl Drop for MemoryArchive {
    fn drop(&mut self) {
        self.0.is_open.store(false, Ordering::Release);
    }
}

impl Archive for MemoryArchive {
    fn resume_after(&self, last: Seq) -> Result<()> {
        let length = last.max(self.last_seq()).0 as usize;
        self.0.contents.write().records.resize(length, None);
        Ok(())
    }

    fn last_seq(&self) -> Seq {
        Seq(self.0.contents.read().records.len() as u64)
    }

    fn append(&self, records: &[(&Header, &Article)]) -> Result<()> {
        let kept = records.iter().map(|&(header, article)| Some((header.clone(), self.0.pool.share(article.bytes()))));
        self.0.contents.write().records.extend(kept);
        Ok(())
    }

    fn read(&self, seq: Seq) -> Result<Record> {
        match self.0.contents.read().records.get((seq.0 as usize).wrapping_sub(1)) {
            Some(Some((header, article))) => Ok(Record { header: header.clone(), article: article.to_vec() }),
            _ => Err(Error::Damaged(seq)),
        }
    }

    fn replay(&self, after: Seq, visit: &mut dyn FnMut(Seq, Replayed) -> Result<()>) -> Result<()> {
        for seq in (after.0 + 1..=self.last_seq().0).map(Seq) {
            // Nothing is known of a record that has been erased.
            visit(seq, self.read(seq).map_err(|_| None))?;
        }
        Ok(())
    }

    fn last_frame(&self) -> u64 {
        self.0.contents.read().frames.len() as u64
    }

    fn append_frame(&self, frame: &Frame) -> Result<()> {
        let json = |event| self.0.pool.share(&serde_json::to_vec(event).expect("an event has only text for keys"));
        self.0.contents.write().frames.push((frame.after, frame.time, frame.events.iter().map(json).collect()));
        Ok(())
    }

    fn frames_after(&self, n: u64) -> Box<dyn Iterator<Item = Result<Frame>> + '_> {
        Box::new((n + 1..=self.last_frame()).map(|n| {
            let (after, time, events) = &self.0.contents.read().frames[n as usize - 1];
            let events = events.iter().map(|json| serde_json::from_slice(json).expect("it was written just so"));
            Ok(Frame { n, after: *after, time: *time, events: events.collect() })
        }))
    }

    fn seal(&self) -> Result<()> {
        Ok(())
    }

    fn records_of(&self, key: ShortKey, candidates: Option<&[Seq]>) -> Result<Vec<(Seq, Numbers)>> {
        let contents = self.0.contents.read();
        let headers = contents.records.iter().flatten().map(|(header, _)| header);
        let is_candidate = |header: &Header| candidates.is_none_or(|candidates| candidates.contains(&header.seq));
        let wanted = headers.filter(|header| is_candidate(header) && header.id.key().short() == key);
        Ok(wanted.map(|header| (header.seq, header.numbers.clone())).collect())
    }

    fn erase(&self, records: &BTreeSet<Seq>) -> Result<()> {
        for seq in records.iter() {
            self.0.contents.write().records[seq.0 as usize - 1] = None;
        }
        Ok(())
    }

    fn pack_of(&self, _: Seq) -> Result<(Range<Seq>, bool)> {
        Ok((Seq(1)..self.last_seq().next(), true))
    }

    fn check_pack(&self, seq: Seq, findings: &mut Findings) -> Result<CheckedPack> {
        let (all, _) = self.pack_of(seq)?;
        let sound: BTreeSet<_> = (all.start.0..all.end.0).map(Seq).filter(|&seq| self.read(seq).is_ok()).collect();
        findings.checked += sound.len() as u64;
        Ok(CheckedPack { all, sound })
    }

    fn back_up(&self, Backup { to, .. }: &Backup<'_>) -> Result<Copied> {
        Err(io::ErrorKind::Unsupported.into()).at(to)
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(u64::MAX)
    }
}
