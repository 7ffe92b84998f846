//! Brings the index level with the archive when a store opens.

use std::collections::HashSet;

use compeer_protocol::{Article, ArticleNumber, ShortKey, Time, article::Overview};
use parking_lot::RwLock;

use super::{
    articles::{FLUSH_BYTES, Index, Progress},
    rows::key,
};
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

pub(crate) fn open_index(place: &Place, archive: &dyn Archive, now: Time) -> Result<RwLock<Index>> {
    let (mut index, last) = (Index::open(place)?, archive.last_seq());
    if !follows(&index, archive)? {
        tracing::warn!("the archive is older than its index, as after a restore; rebuilding the index");
        // Readers have seen the index's numbers, so they stay spent.
        let mut frames = vec![vec![
            Event::Spent { numbers: index.groups.last_numbers() },
            Event::Floor { number: index.progress.floor, forget: Vec::new() },
        ]];
        if last < index.progress.seq && agrees(&index, archive, last)? {
            frames.extend(index.losses(last.next()..index.progress.seq.next(), |_, _| Ok(true))?);
        }
        append(archive, frames, last.max(index.progress.seq), now)?;
        drop(index);
        index = Index::create(place)?;
    }
    if last.0.saturating_sub(index.progress.seq.0) > 100_000 {
        tracing::warn!("indexing {} articles from the archive first", last.0 - index.progress.seq.0);
    }
    let index = RwLock::new(index);
    let unnamed = catch_up(&index, archive)?;
    if unnamed > 0 {
        tracing::warn!("{unnamed} records are lost, and nothing says which: `compeer sync` fetches what members have");
        // Each may have had the next number of any group.
        let mut numbers = index.read().groups.last_numbers();
        numbers
            .0
            .iter_mut()
            .for_each(|(_, last)| *last = ArticleNumber(last.0.saturating_add(unnamed)).min(ArticleNumber::MAX));
        let after = index.read().progress.seq;
        append(archive, vec![vec![Event::Spent { numbers }]], after, now)?;
        catch_up(&index, archive)?;
        Index::flush(&index)?;
    }
    Ok(index)
}

/// Frames that an index is then to catch up with. A read-only archive takes none.
pub(crate) fn append(archive: &dyn Archive, frames: Vec<Vec<Event>>, after: Seq, time: Time) -> Result<()> {
    let mut frames = frames.into_iter().filter(|_| !archive.is_read_only());
    frames.try_for_each(|events| archive.append_frame(&Frame { n: archive.last_frame() + 1, after, time, events }))
}

/// Replays the records and frames that the index lacks. Gives how many records are lost that no table names.
pub(crate) fn catch_up(index: &RwLock<Index>, archive: &dyn Archive) -> Result<u32> {
    let Progress { seq, frame, .. } = index.read().progress;
    let mut replay = Replay { index, batch: Vec::new(), batch_keys: HashSet::new(), batch_bytes: 0 };
    let (mut frames, mut unnamed) = (archive.frames_after(frame).peekable(), 0);
    archive.replay(seq, &mut |seq, record| {
        while let Some(frame) = frames.next_if(|frame| !matches!(frame, Ok(frame) if frame.after >= seq)) {
            replay.frame(&frame?)?;
        }
        unnamed += u32::from(record.is_err() && !archive.is_read_only() && !archive.pack_of(seq)?.1);
        replay.record(seq, record)
    })?;
    frames.try_for_each(|frame| replay.frame(&frame?))?;
    replay.apply_batch()?;
    if (seq, frame) == (Seq(0), 0) {
        // Its epoch must outlast this process.
        Index::flush(index)?;
    }
    Ok(unnamed)
}

/// Whether the index was made from this archive, or an earlier state of it.
fn follows(index: &Index, archive: &dyn Archive) -> Result<bool> {
    let is_ahead = index.progress.seq > archive.last_seq() || index.progress.frame > archive.last_frame();
    Ok(!is_ahead && agrees(index, archive, index.progress.seq)?)
}

/// Whether both have the same article there, as far as that can be told.
fn agrees(index: &Index, archive: &dyn Archive, seq: Seq) -> Result<bool> {
    let Some(indexed) = index.get::<ShortKey>(&key::mark(seq.into()))? else { return Ok(true) };
    match archive.read(seq) {
        Err(Error::Damaged(_) | Error::Bucket(_)) => Ok(true),
        record => Ok(record?.header.id.key().short() == indexed),
    }
}

struct Replay<'a> {
    index: &'a RwLock<Index>,
    batch: Vec<(Header, Article, Overview<'static>)>,
    batch_keys: HashSet<ShortKey>,
    batch_bytes: usize,
}

impl Replay<'_> {
    fn frame(&mut self, frame: &Frame) -> Result<()> {
        self.apply_batch()?;
        self.index.write().apply_frame(frame)
    }

    fn record(&mut self, seq: Seq, record: Replayed) -> Result<()> {
        let parsed = record.and_then(|Record { header, article }| Ok((header, Article::parse(article).or(Err(None))?)));
        match parsed {
            // A second record of one id was fetched while the first was missing; that has been restored since.
            Ok((header, _)) if self.is_superfluous(&header)? => {
                self.skip(seq)?;
                self.index.write().retire(&header.numbers);
                Ok(())
            }
            Ok((header, article)) => {
                let overview = Overview::of(&article.head(), &header.id);
                self.batch_bytes += article.bytes().len();
                self.batch.push((header, article, overview));
                if self.batch_bytes >= BATCH_BYTES { self.apply_batch() } else { Ok(()) }
            }
            Err(loss) => {
                self.skip(seq)?;
                loss.map_or(Ok(()), |loss| self.index.write().apply_loss(&loss))
            }
        }
    }

    fn is_superfluous(&mut self, header: &Header) -> Result<bool> {
        let (key, index) = (header.id.key().short(), self.index.read());
        Ok(header.kind == Kind::Article
            && (!self.batch_keys.insert(key) || index.knows(key)? && !index.is_withheld(key)?))
    }

    fn skip(&mut self, seq: Seq) -> Result<()> {
        self.apply_batch()?;
        let progress = &mut self.index.write().progress;
        // The ledger may rely on a record that is gone.
        (progress.seq, progress.step, progress.forgettings) = (seq, 0, progress.forgettings + 1);
        Ok(())
    }

    fn apply_batch(&mut self) -> Result<()> {
        self.index
            .write()
            .apply_records(self.batch.iter().map(|(header, article, overview)| (header, article, overview)))?;
        self.batch.clear();
        self.batch_keys.clear();
        self.batch_bytes = 0;
        let is_full = self.index.read().kv.pending_bytes() >= FLUSH_BYTES;
        if is_full { Index::flush(self.index) } else { Ok(()) }
    }
}
