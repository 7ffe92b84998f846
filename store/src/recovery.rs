//! Brings the index level with the archive when a store opens.

use std::collections::HashSet;

use compeer_protocol::{Article, ShortKey, Time, article::Overview};
use parking_lot::RwLock;

use crate::{
    Error, Result, Seq,
    archive::{Archive, Event, Frame, Header, Kind, Numbers, Record, Replayed},
    index::{FLUSH_BYTES, Index, rows::key},
    place::Place,
};

const BATCH_BYTES: usize = 1 << 20;

pub(crate) fn open_index(place: &Place, archive: &dyn Archive, now: Time) -> Result<RwLock<Index>> {
    let (mut index, last) = (Index::open(place)?, archive.last_seq());
    if !follows(&index, archive)? {
        tracing::warn!("the archive is older than its index, as after a restore; rebuilding the index");
        // Readers have seen the index's numbers, so they stay spent.
        let numbers = index.groups.last_numbers();
        let (n, after) = (archive.last_frame() + 1, last.max(index.progress.seq));
        archive.append_frame(&Frame { n, after, time: now, events: vec![Event::Spent { numbers }] })?;
        drop(index);
        index = Index::create(place)?;
    }
    if last.0.saturating_sub(index.progress.seq.0) > 100_000 {
        tracing::warn!("indexing {} articles from the archive first", last.0 - index.progress.seq.0);
    }
    catch_up(index, archive)
}

/// Replays the records and frames that the index lacks.
pub(crate) fn catch_up(index: Index, archive: &dyn Archive) -> Result<RwLock<Index>> {
    let (seq, frame) = (index.progress.seq, index.progress.frame);
    let mut replay =
        Replay { index: RwLock::new(index), batch: Vec::new(), batch_keys: HashSet::new(), batch_bytes: 0 };
    let mut frames = archive.frames_after(frame).peekable();
    archive.replay(seq, &mut |seq, record| {
        while let Some(frame) = frames.next_if(|frame| !matches!(frame, Ok(frame) if frame.after >= seq)) {
            replay.frame(&frame?)?;
        }
        replay.record(seq, record)
    })?;
    frames.try_for_each(|frame| replay.frame(&frame?))?;
    replay.apply_batch()?;
    if (seq, frame) == (Seq(0), 0) {
        // Its epoch must outlast this process.
        Index::flush(&replay.index)?;
    }
    Ok(replay.index)
}

/// Whether the index was made from this archive, or an earlier state of it.
fn follows(index: &Index, archive: &dyn Archive) -> Result<bool> {
    if index.progress.seq > archive.last_seq() || index.progress.frame > archive.last_frame() {
        return Ok(false);
    }
    let Some(indexed) = index.get::<ShortKey>(&key::mark(index.progress.seq.into()))? else { return Ok(true) };
    match archive.read(index.progress.seq) {
        Err(Error::Damaged(_)) => Ok(false),
        record => Ok(record?.header.id.key().short() == indexed),
    }
}

struct Replay {
    index: RwLock<Index>,
    batch: Vec<(Header, Article, Overview<'static>)>,
    batch_keys: HashSet<ShortKey>,
    batch_bytes: usize,
}

impl Replay {
    fn frame(&mut self, frame: &Frame) -> Result<()> {
        self.apply_batch()?;
        self.index.get_mut().apply_frame(frame)
    }

    fn record(&mut self, seq: Seq, record: Replayed) -> Result<()> {
        let parsed = record.and_then(|Record { header, article }| match Article::parse(article) {
            Ok(article) => Ok((header, article)),
            Err(_) => Err(header.numbers),
        });
        match parsed {
            // A second record of one id was fetched while the first was missing; that has been restored since.
            Ok((header, _)) if header.kind == Kind::Article && self.is_indexed(&header)? => {
                self.skip(seq, &header.numbers)
            }
            Ok((header, article)) => {
                let overview = Overview::of(&article.head(), &header.id);
                self.batch_bytes += article.bytes().len();
                self.batch.push((header, article, overview));
                if self.batch_bytes >= BATCH_BYTES { self.apply_batch() } else { Ok(()) }
            }
            Err(numbers) => {
                if !numbers.0.is_empty() {
                    tracing::warn!("{}; a peer that has the article will send it again", Error::Damaged(seq));
                }
                self.skip(seq, &numbers)
            }
        }
    }

    fn is_indexed(&mut self, header: &Header) -> Result<bool> {
        let key = header.id.key().short();
        let index = self.index.get_mut();
        Ok(!self.batch_keys.insert(key) || index.known(key)?.is_some() && !index.is_withheld(key)?)
    }

    fn skip(&mut self, seq: Seq, numbers: &Numbers) -> Result<()> {
        self.apply_batch()?;
        let index = self.index.get_mut();
        index.retire(numbers);
        (index.progress.seq, index.progress.step) = (seq, 0);
        Ok(())
    }

    fn apply_batch(&mut self) -> Result<()> {
        let index = self.index.get_mut();
        index.apply_records(self.batch.iter().map(|(header, article, overview)| (header, article, overview)))?;
        self.batch.clear();
        self.batch_keys.clear();
        self.batch_bytes = 0;
        if index.kv.pending_bytes() >= FLUSH_BYTES { Index::flush(&self.index) } else { Ok(()) }
    }
}
