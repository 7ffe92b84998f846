//! The archive of an ordinary node: files on the local disk, which may also be published to a bucket.

use std::{
    collections::BTreeSet,
    ops::Range,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use compeer_protocol::{Article, Route, ShortKey};
use parking_lot::Mutex;

use super::{
    backup::{Backup, Copied},
    bucket::Bucket,
    bucket_settings::BucketSettings,
    damaged,
    event::{Event, Frame, Removal, Replayed},
    findings::{CheckedPack, Findings},
    interface::Archive,
    local::{LocalFiles, Tail},
    packs::PACK_BYTES,
    publish::Publisher,
    record::{Header, Numbers, Origin, Record, StoredChunk},
};
use crate::base::{
    error::{At, Error, Result},
    position::Seq,
};

pub(crate) struct Files {
    local: LocalFiles,
    publisher: Option<Mutex<Publisher>>,
    /// Whether the journal has a takedown that the publisher has not been told of.
    has_new_takedown: AtomicBool,
}

impl Files {
    /// Opens the archive in `folder`, and mends whatever a crash has left.
    pub(crate) fn open(folder: &Path, bucket: Option<&BucketSettings>) -> Result<Self> {
        let bucket = bucket.map(Bucket::open).transpose()?;
        Ok(Self {
            local: LocalFiles::open(folder, bucket.clone())?,
            publisher: bucket.map(Publisher::new).map(Mutex::new),
            has_new_takedown: AtomicBool::new(false),
        })
    }
}

impl Archive for Files {
    fn resume_after(&self, last: Seq) -> Result<()> {
        let tail = &mut *self.local.tail.lock();
        if last >= tail.pack.next {
            *tail = Tail { pack: self.local.packs.start_pack(last.next())?, is_closed: false };
        }
        self.local.sealer.wake();
        Ok(())
    }

    fn last_seq(&self) -> Seq {
        Seq(self.local.tail.lock().pack.next.0 - 1)
    }

    fn append(&self, records: &[(&Header, &Article)]) -> Result<()> {
        let is_fed_news = |origin: &Origin| origin.live && origin.source.route() == Route::Feed;
        self.local.sealer.note_fed_news(records.iter().filter(|(header, _)| is_fed_news(&header.origin)).count());
        let tail = &mut *self.local.tail.lock();
        if tail.is_closed || self.local.packs.is_full(&tail.pack) {
            self.local.close_pack(tail)?;
        }
        self.local.packs.append(&mut tail.pack, records)
    }

    fn read(&self, seq: Seq) -> Result<Record> {
        self.local.packs.read(seq)
    }

    fn chunks_within(&self, records: &[Seq]) -> Result<Vec<StoredChunk>> {
        self.local.packs.chunks_within(records)
    }

    fn convert_next_pack(&self, from: Seq) -> Result<Option<Seq>> {
        // With a bucket, converting would upload the whole archive again.
        if self.publisher.is_some() { Ok(None) } else { self.local.convert_next(from) }
    }

    fn replay(&self, after: Seq, visit: &mut dyn FnMut(Seq, Replayed) -> Result<()>) -> Result<()> {
        // Sealing and the bucket go on between packs, and the newest records are read without waiting for either.
        let packs = &self.local.packs;
        for first in packs.firsts_after(after) {
            let is_replayed = packs.replay_if_unsealed(first, after, visit)?;
            if !is_replayed {
                self.local.sealer.while_paused(|| packs.replay(first, after, visit))?;
            }
        }
        Ok(())
    }

    fn last_frame(&self) -> u64 {
        self.local.journal.lock().last_frame()
    }

    fn append_frame(&self, frame: &Frame) -> Result<()> {
        self.local.journal.lock().append(frame)?;
        let is_takedown =
            |event: &Event| matches!(event, Event::Remove { reason: Removal::Takedown | Removal::Notice, .. });
        if frame.events.iter().any(is_takedown) {
            self.has_new_takedown.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn frames_after(&self, n: u64) -> Box<dyn Iterator<Item = Result<Frame>> + '_> {
        Box::new(self.local.journal.lock().frames_after(n))
    }

    fn limit_packs(&self, bytes: u64) {
        self.local.packs.full_bytes.store(bytes.min(PACK_BYTES), Ordering::Relaxed);
    }

    fn seal(&self) -> Result<()> {
        let mut tail = self.local.tail.lock();
        if !tail.pack.is_empty() {
            self.local.close_pack(&mut tail)?;
        }
        drop(tail);
        self.local.sealer.finish()
    }

    fn pack_of(&self, seq: Seq) -> Result<(Range<Seq>, bool)> {
        let end = self.last_seq().next();
        let (name, next) = self.local.packs.holding(seq)?;
        Ok((name.first.min(seq)..next.unwrap_or(end), name.is_sealed()))
    }

    fn records_of(&self, key: ShortKey, candidates: Option<&[Seq]>) -> Result<Vec<(Seq, Numbers)>> {
        let packs = &self.local.packs;
        self.local.sealer.while_paused(|| {
            let names: BTreeSet<_> = match candidates {
                Some(candidates) => candidates.iter().map(|&seq| Ok(packs.holding(seq)?.0)).collect::<Result<_>>()?,
                None => packs.names().into_iter().collect(),
            };
            let mut records = Vec::new();
            for name in names {
                for (seq, row) in name.seqs().zip(packs.rows(name)?) {
                    if let Some(row) = row.filter(|row| row.key == key) {
                        records.push((seq, row.numbers));
                    }
                }
            }
            Ok(records)
        })
    }

    fn erase_damaged(&self, keys: &BTreeSet<ShortKey>, records: &BTreeSet<Seq>) -> Result<u64> {
        let packs = records.iter().map(|&seq| Ok(self.local.packs.holding(seq)?.0.first)).collect::<Result<_>>()?;
        self.local.sealer.while_paused(|| damaged::erase(&self.local.folder, keys, &packs))
    }

    fn erase(&self, records: &BTreeSet<Seq>) -> Result<()> {
        let Some(&first) = records.first() else { return Ok(()) };
        self.local.sealer.while_paused(|| {
            let (name, _) = self.local.packs.holding(first)?;
            let mut rows = name.seqs().zip(self.local.packs.rows(name)?);
            let is_due = rows.any(|(seq, row)| row.is_some() && records.contains(&seq));
            if is_due { self.local.sealer.rewrite(name, records) } else { Ok(()) }
        })
    }

    fn check_pack(&self, seq: Seq, findings: &mut Findings) -> Result<CheckedPack> {
        self.local.sealer.while_paused(|| self.local.check_pack(seq, findings))
    }

    fn check_journal(&self, findings: &mut Findings) -> Result<()> {
        // The lock is taken anew for each segment, so that writers wait for only one.
        let segments = self.local.journal.lock().segments();
        for segment in segments {
            self.local.journal.lock().check(segment, findings)?;
        }
        Ok(())
    }

    fn exchange(&self) -> Result<bool> {
        let Some(publisher) = &self.publisher else { return Ok(false) };
        let mut publisher = publisher.lock();
        if self.has_new_takedown.swap(false, Ordering::Relaxed) {
            publisher.end_pause();
        }
        publisher.step(&self.local)
    }

    fn wind_down(&self, grace: Duration) {
        if let Some(bucket) = &self.local.packs.bucket {
            bucket.wind_down(grace);
        }
    }

    fn keeps_versions(&self) -> bool {
        self.local.packs.bucket.as_ref().is_some_and(|bucket| bucket.keeps_versions())
    }

    fn sealing_failure(&self) -> Option<String> {
        self.local.sealer.failure()
    }

    fn back_up(&self, backup: &Backup<'_>) -> Result<Copied> {
        let mut findings = Findings::default();
        self.check_journal(&mut findings)?;
        if let Some(segment) = findings.unmended.iter().find(|segment| backup.to.join(segment).exists()) {
            return Err(Error::DamagedFile(self.local.folder.join(segment)));
        }
        self.local.sealer.while_paused(|| backup.write(&self.local.packs, &self.local.snapshot()?))
    }

    fn free_bytes(&self) -> Result<u64> {
        fs4::available_space(&self.local.folder).at(&self.local.folder)
    }
}

impl Drop for Files {
    /// Sends what the publisher has held back.
    fn drop(&mut self) {
        let Some(mut publisher) = self.publisher.take().map(Mutex::into_inner) else { return };
        if publisher.end_pause()
            && let Err(error) = publisher.step(&self.local)
        {
            tracing::warn!("not level with the bucket: {error}");
        }
    }
}
