//! Brings the index up to date with the archive, as when a store opens.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use compeer_protocol::{Article, ArticleNumber, ShortKey, Time};
use parking_lot::RwLock;

use super::{articles::Index, digest::Digest, rows::Progress};
use crate::{
    archive::{
        event::{Event, Frame, Replayed},
        interface::Archive,
        record::{Header, Kind, Record},
    },
    base::{
        error::{Error, Result},
        place::Place,
        position::Seq,
    },
};

const BATCH_BYTES: usize = 1 << 20;
/// A long replay says this often how far it is.
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// Opens the index, and rebuilds it or catches it up as far as is needed.
pub(crate) fn open_index(place: &Place, archive: &dyn Archive, now: Time) -> Result<RwLock<Index>> {
    let mut index = Index::open(place)?;
    let last = archive.last_seq();
    if !was_made_from(&index, archive)? {
        tracing::warn!("the archive is older than its index, as after a restore; rebuilding the index");
        journal_what_only_index_knows(&index, archive, now)?;
        drop(index);
        index = Index::create(place)?;
    }
    let lag = last.0.saturating_sub(index.progress.seq.0);
    if lag > 100_000 {
        tracing::warn!("indexing {lag} articles from the archive first");
    }
    let index = RwLock::new(index);
    let unnamed = catch_up(&index, archive)?;
    if unnamed > 0 {
        tracing::warn!("{unnamed} records are lost, and nothing says which: `compeer sync` fetches what members have");
        spend_numbers_of_lost(&index, archive, unnamed, now)?;
    }
    Ok(index)
}

/// Saves what must outlast an index that is ahead of its archive: the numbers that readers have seen, and which
/// articles the archive has lost.
fn journal_what_only_index_knows(index: &Index, archive: &dyn Archive, now: Time) -> Result<()> {
    let last = archive.last_seq();
    let mut frames = vec![vec![
        Event::Spent { numbers: index.groups.last_numbers() },
        Event::Floor { number: index.progress.floor, forget: Vec::new() },
    ]];
    if last < index.progress.seq && agrees(index, archive, last)? {
        frames.extend(index.losses(last.next()..index.progress.seq.next(), |_, _| Ok(true))?);
    }
    append(archive, frames, last.max(index.progress.seq), now)
}

/// Passes over `lost` numbers in every group, since each record that is lost may have had any group's next number.
fn spend_numbers_of_lost(index: &RwLock<Index>, archive: &dyn Archive, lost: u32, now: Time) -> Result<()> {
    let mut numbers = index.read().groups.last_numbers();
    for (_, last) in &mut numbers.0 {
        *last = ArticleNumber(last.0.saturating_add(lost)).min(ArticleNumber::MAX);
    }
    let after = index.read().progress.seq;
    append(archive, vec![vec![Event::Spent { numbers }]], after, now)?;
    catch_up(index, archive)?;
    Index::flush(index)
}

/// Appends frames to the journal without indexing them, which is left to [`catch_up`]. A read-only archive takes none.
pub(crate) fn append(archive: &dyn Archive, frames: Vec<Vec<Event>>, after: Seq, time: Time) -> Result<()> {
    if archive.is_read_only() {
        return Ok(());
    }
    for events in frames {
        archive.append_frame(&Frame { n: archive.last_frame() + 1, after, time, events })?;
    }
    Ok(())
}

/// Replays the records and frames that the index lacks. Gives how many records are lost that no table names.
pub(crate) fn catch_up(index: &RwLock<Index>, archive: &dyn Archive) -> Result<u32> {
    catch_up_to(index, archive, Seq(u64::MAX), u64::MAX)
}

/// Does what [`catch_up`] does, up to a record and a frame that were the last at one moment. The archive may grow meanwhile.
pub(crate) fn catch_up_to(index: &RwLock<Index>, archive: &dyn Archive, end: Seq, end_frame: u64) -> Result<u32> {
    let Progress { seq, frame, .. } = index.read().progress;
    let mut replay = Replay { index, batch: Vec::new(), batch_keys: HashSet::new(), batch_bytes: 0 };
    let frames = archive.frames_after(frame);
    let mut frames = frames.take_while(|frame| !matches!(frame, Ok(frame) if frame.n > end_frame)).peekable();
    let mut unnamed = 0;
    let mut last_report = Instant::now();
    let last = archive.last_seq();
    archive.replay(seq, &mut |seq, record| {
        if seq > end {
            return Ok(());
        }
        if last_report.elapsed() >= REPORT_INTERVAL {
            tracing::warn!("the index has {seq} of {last} articles so far");
            last_report = Instant::now();
        }
        while let Some(frame) = frames.next_if(|frame| !matches!(frame, Ok(frame) if frame.after >= seq)) {
            replay.frame(&frame?)?;
        }
        if record.is_err() && !archive.is_read_only() {
            let (_, has_table) = archive.pack_of(seq)?;
            if !has_table {
                unnamed += 1;
            }
        }
        replay.record(seq, record)
    })?;
    for frame in frames {
        replay.frame(&frame?)?;
    }
    replay.apply_batch()?;
    if (seq, frame) == (Seq(0), 0) {
        // A new index is written at once, since its epoch must outlast this process.
        Index::flush(index)?;
    }
    Ok(unnamed)
}

/// Whether the index was made from this archive, or an earlier state of it.
fn was_made_from(index: &Index, archive: &dyn Archive) -> Result<bool> {
    let is_ahead = index.progress.seq > archive.last_seq() || index.progress.frame > archive.last_frame();
    Ok(!is_ahead && agrees(index, archive, index.progress.seq)?)
}

/// Whether the index and the archive have the same article at `seq`, as far as that can be told.
fn agrees(index: &Index, archive: &dyn Archive, seq: Seq) -> Result<bool> {
    let Some(indexed) = index.key_of_record(seq)? else { return Ok(true) };
    match archive.read(seq) {
        Err(Error::Damaged(_) | Error::Bucket(_)) => Ok(true),
        record => Ok(record?.header.id.key().short() == indexed),
    }
}

/// Feeds records and frames to the index, and gathers the records into batches.
struct Replay<'a> {
    index: &'a RwLock<Index>,
    batch: Vec<(Header, Article, Digest)>,
    batch_keys: HashSet<ShortKey>,
    batch_bytes: usize,
}

impl Replay<'_> {
    fn frame(&mut self, frame: &Frame) -> Result<()> {
        self.apply_batch()?;
        self.index.write().apply_frame(frame)
    }

    fn record(&mut self, seq: Seq, record: Replayed) -> Result<()> {
        let Record { header, article } = match record {
            Ok(record) => record,
            Err(loss) => {
                self.skip(seq)?;
                if let Some(loss) = loss {
                    self.index.write().apply_loss(&loss)?;
                }
                return Ok(());
            }
        };
        let key = header.id.key().short();
        let Ok(article) = Article::parse(article) else { return self.skip_record_of(key, seq) };
        if header.kind.is_replacement() {
            self.batch_keys.insert(key);
        } else if header.kind != Kind::Variant {
            let is_first_in_batch = self.batch_keys.insert(key);
            if !is_first_in_batch || self.is_taken(key, header.kind)? {
                // This second record of one id was fetched while the first was missing, which has since been restored.
                self.skip_record_of(key, seq)?;
                self.index.write().retire(&header.numbers);
                return Ok(());
            }
        }
        let digest = match header.kind {
            Kind::Outline => Digest::of_outline(&article, &header.id),
            _ => Digest::of(&article, &header.id, &header.origin),
        };
        self.batch_bytes += article.bytes().len();
        self.batch.push((header, article, digest));
        if self.batch_bytes >= BATCH_BYTES { self.apply_batch() } else { Ok(()) }
    }

    /// Whether the index would serve no further record of that kind under that key.
    fn is_taken(&self, key: ShortKey, kind: Kind) -> Result<bool> {
        let index = self.index.read();
        let has_outline = index.progress.outlines > 0 && index.outline(key)?.is_some();
        if kind == Kind::Outline || has_outline {
            return Ok(index.held(key)?.is_some());
        }
        Ok(index.knows(key)? && !index.is_withheld(key)?)
    }

    fn skip_record_of(&mut self, key: ShortKey, seq: Seq) -> Result<()> {
        self.index.write().lose_trace(key);
        self.skip(seq)
    }

    /// Moves the index past a record without indexing it.
    fn skip(&mut self, seq: Seq) -> Result<()> {
        self.apply_batch()?;
        let progress = &mut self.index.write().progress;
        progress.seq = seq;
        progress.step = 0;
        // The ledger may rely on a record that is gone.
        progress.forgettings += 1;
        Ok(())
    }

    fn apply_batch(&mut self) -> Result<()> {
        self.index
            .write()
            .apply_records(self.batch.iter().map(|(header, article, digest)| (header, article, digest)))?;
        self.batch.clear();
        self.batch_keys.clear();
        self.batch_bytes = 0;
        Index::relieve(self.index)
    }
}
