//! The archive as a folder.

use std::{
    collections::BTreeSet,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use compeer_protocol::ShortKey;
use parking_lot::Mutex;

use super::{
    Archive, Backup, BucketSettings, Copied, Event, Findings, Frame, Header, Journal, Numbers, Packs, Record, Removal,
    Replayed, Seq, Span,
    bucket::Bucket,
    damaged,
    journal::Rotation,
    member,
    names::{PackName, Snapshot},
    packs::OpenPack,
    publish::Publisher,
    seal::Sealer,
    table,
};
use crate::{Error, Result, error::At};

const PACK_BYTES: u64 = 64 << 20;

pub(crate) struct Files {
    folder: PathBuf,
    pub(super) packs: Arc<Packs>,
    tail: Mutex<Tail>,
    journal: Mutex<Journal>,
    pub(super) sealer: Sealer,
    publisher: Option<Mutex<Publisher>>,
    /// Whether the journal has one that the publisher has not been told of.
    has_new_takedown: AtomicBool,
}

struct Tail {
    pack: OpenPack,
    /// A new pack may exist by now, so the old one takes no more records.
    is_closed: bool,
}

impl Files {
    /// Mends whatever a crash has left.
    pub(crate) fn open(folder: &Path, bucket: Option<&BucketSettings>) -> Result<Self> {
        let bucket = bucket.map(Bucket::open).transpose()?;
        let (packs, pack) = Packs::open(folder, bucket.clone())?;
        let packs = Arc::new(packs);
        let rotation = if bucket.is_some() { Rotation::Often } else { Rotation::Seldom };
        Ok(Self {
            folder: folder.to_owned(),
            tail: Mutex::new(Tail { pack, is_closed: false }),
            journal: Mutex::new(Journal::open(folder, rotation)?),
            sealer: Sealer::start(packs.clone()).at(folder)?,
            packs,
            publisher: bucket.map(Publisher::new).map(Mutex::new),
            has_new_takedown: AtomicBool::new(false),
        })
    }

    /// Its packs stay for as long as the sealer is paused.
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        let (tail, journal) = (self.tail.lock(), self.journal.lock());
        let (sealed, unsealed): (Vec<_>, Vec<_>) = self.packs.names().into_iter().partition(|name| name.is_sealed());
        let with_length = |name: PackName| {
            let path = self.packs.path(name, "gz");
            Ok((name, if tail.pack.is(name) { tail.pack.bytes() } else { fs::metadata(&path).at(&path)?.len() }))
        };
        Ok(Snapshot {
            last_seq: Seq(tail.pack.next.0 - 1),
            last_frame: journal.last_frame(),
            sealed,
            unsealed: unsealed.into_iter().map(with_length).collect::<Result<_>>()?,
            journal: journal.lengths()?,
        })
    }

    /// Gives its sound records, and whether nothing else is in it.
    fn examine(&self, name: PackName, findings: &mut Findings) -> Result<(BTreeSet<Seq>, bool)> {
        let (local, mut sound) = (self.packs.borrow(name)?, BTreeSet::new());
        let mut is_whole = !member::scan(&local.path, |header, _, _| _ = sound.insert(header.seq))?.is_damaged;
        if name.is_sealed() {
            let is_table_damaged = table::read(&self.packs.path(name, "table"))?.is_none();
            findings.mended.extend(is_table_damaged.then(|| name.path("table")));
            is_whole &= self.packs.table(name)?.pack_hash == table::hash_of(&local.path)?;
        }
        Ok((sound, is_whole))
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
        self.journal.lock().append(frame)?;
        let is_takedown =
            |event: &Event| matches!(event, Event::Remove { reason: Removal::Takedown | Removal::Notice, .. });
        self.has_new_takedown.fetch_or(frame.events.iter().any(is_takedown), Ordering::Relaxed);
        Ok(())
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

    fn pack_of(&self, seq: Seq) -> Result<(Range<Seq>, bool)> {
        let (end, (name, next)) = (self.last_seq().next(), self.packs.holding(seq)?);
        Ok((name.first.min(seq)..next.unwrap_or(end), name.is_sealed()))
    }

    fn records_of(&self, key: ShortKey) -> Result<Vec<(Seq, Numbers)>> {
        self.sealer.while_paused(|| {
            let mut records = Vec::new();
            for name in self.packs.names() {
                for (seq, row) in (name.first.0..).map(Seq).zip(self.packs.rows(name)?) {
                    if let Some(row) = row.filter(|row| row.key == key) {
                        records.push((seq, row.numbers));
                    }
                }
            }
            Ok(records)
        })
    }

    fn erase_damaged(&self, keys: &BTreeSet<ShortKey>, records: &BTreeSet<Seq>) -> Result<u64> {
        let packs = records.iter().map(|&seq| Ok(self.packs.holding(seq)?.0.first)).collect::<Result<_>>()?;
        self.sealer.while_paused(|| damaged::erase(&self.folder, keys, &packs))
    }

    fn erase(&self, records: &BTreeSet<Seq>) -> Result<()> {
        let Some(&first) = records.first() else { return Ok(()) };
        self.sealer.while_paused(|| {
            let (name, _) = self.packs.holding(first)?;
            let rows = (name.first.0..).map(Seq).zip(self.packs.rows(name)?);
            let is_due = rows.into_iter().any(|(seq, row)| row.is_some() && records.contains(&seq));
            if is_due { self.sealer.rewrite(name, records) } else { Ok(()) }
        })
    }

    fn check_pack(&self, seq: Seq, findings: &mut Findings) -> Result<Span> {
        self.sealer.while_paused(|| {
            // Half a write must not be taken for damage.
            let (tail, (name, next)) = (self.tail.lock(), self.packs.holding(seq)?);
            let (all, mut tail) = (name.first.min(seq)..next.unwrap_or(tail.pack.next), Some(tail));
            tail.take_if(|tail| !tail.pack.is(name));
            findings.mended.extend(self.packs.heal(name)?.then(|| name.path("gz")));
            let (mut sound, is_whole) = self.examine(name, findings)?;
            if !is_whole {
                findings.mended.push(name.path("gz"));
                tail.take().map(|mut tail| self.close_pack(&mut tail)).transpose()?;
                // An empty one has been replaced by that.
                if !all.is_empty() {
                    self.sealer.rewrite(name, &BTreeSet::new())?;
                    sound = self.examine(self.packs.holding(seq)?.0, findings)?.0;
                }
            }
            findings.checked += sound.len() as u64;
            Ok(Span { all, sound })
        })
    }

    fn check_journal(&self, findings: &mut Findings) -> Result<()> {
        let segments = self.journal.lock().segments();
        segments.into_iter().try_for_each(|segment| self.journal.lock().check(segment, findings))
    }

    fn exchange(&self) -> Result<bool> {
        let Some(publisher) = &self.publisher else { return Ok(false) };
        let mut publisher = publisher.lock();
        if self.has_new_takedown.swap(false, Ordering::Relaxed) {
            publisher.end_pause();
        }
        publisher.step(self)
    }

    fn wind_down(&self, grace: Duration) {
        if let Some(bucket) = &self.packs.bucket {
            bucket.wind_down(grace);
        }
    }

    fn keeps_versions(&self) -> bool {
        self.packs.bucket.as_ref().is_some_and(|bucket| bucket.keeps_versions())
    }

    fn sealing_failure(&self) -> Option<String> {
        self.sealer.failure()
    }

    fn back_up(&self, backup: &Backup<'_>) -> Result<Copied> {
        let mut findings = Findings::default();
        self.check_journal(&mut findings)?;
        if let Some(segment) = findings.unmended.iter().find(|segment| backup.to.join(segment).exists()) {
            return Err(Error::DamagedFile(self.folder.join(segment)));
        }
        self.sealer.while_paused(|| backup.write(&self.packs, &self.snapshot()?))
    }

    fn free_bytes(&self) -> Result<u64> {
        fs4::available_space(&self.folder).at(&self.folder)
    }
}

impl Drop for Files {
    /// Sends what the publisher has held back.
    fn drop(&mut self) {
        let Some(mut publisher) = self.publisher.take().map(Mutex::into_inner) else { return };
        if publisher.end_pause()
            && let Err(error) = publisher.step(self)
        {
            tracing::warn!("not level with the bucket: {error}");
        }
    }
}
