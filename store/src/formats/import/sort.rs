//! Sorts any number of articles by date in bounded memory, by merging sorted runs kept in scratch files.
//!
//! The library `grenad` is as fast up to a gigabyte. But whenever it has too many runs, it merges them all into one,
//! so its work grows with the square of the input. Here only runs of one size are merged, so an article is rewritten
//! once more for each 128-fold growth.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    iter, panic,
    path::{Path, PathBuf},
    thread::{self, JoinHandle},
};

use compeer_protocol::{Source, Time};

use crate::base::error::{At, Result};

/// This much is gathered in memory before it is sorted and written as a run.
const RUN_BYTES: usize = 32 << 20;
/// This many runs are merged at once. Each costs an open file and a decoder.
const FAN_IN: usize = 128;
/// A scratch file is compressed with a window of 2 to this power, which is about what its decoder costs in memory.
const WINDOW_LOG: u32 = 17;
/// A scratch file is read only once, so speed counts for more than size. Level -3 is a fifth smaller, and three times slower.
const ZSTD_LEVEL: i32 = -15;
/// What an article costs in memory beyond its text.
const OVERHEAD_BYTES: usize = 160;

/// An article that has been read and not yet stored.
#[derive(Debug)]
pub struct Waiting {
    /// The file that the article came from.
    pub source: Source,
    /// The article's text, which is known to parse.
    pub bytes: Vec<u8>,
}

/// Articles are sorted by their time, and then by the order in which they were read.
type Rank = (i64, u64);
type Entry = (Rank, Waiting);
/// Articles in order of rank, from memory, from a scratch file or from a merge.
type Run = Box<dyn Iterator<Item = io::Result<Entry>> + Send>;

pub(super) struct Sorter {
    scratch: PathBuf,
    pub(super) run_bytes: usize,
    unsorted: Vec<Entry>,
    unsorted_bytes: usize,
    count: u64,
    /// The thread that writes one run while the next is gathered. It owns the earlier runs too, and returns them all.
    writing: Option<JoinHandle<io::Result<Levels>>>,
}

/// The runs in scratch files, by level. A run at one level is merged from [`FAN_IN`] runs of the level before.
#[derive(Default)]
struct Levels(Vec<Vec<Run>>);

impl Levels {
    /// Writes a run to a scratch file. If that fills its level, the level's runs are merged into one of the next.
    fn with(mut self, run: Run, level: usize, scratch: &Path) -> io::Result<Self> {
        if level == self.0.len() {
            self.0.push(Vec::new());
        }
        self.0[level].push(spill(run, scratch)?);
        if self.0[level].len() < FAN_IN {
            return Ok(self);
        }
        let full_level = std::mem::take(&mut self.0[level]);
        self.with(merge(full_level)?, level + 1, scratch)
    }
}

impl Sorter {
    pub(super) fn new(scratch: &Path) -> Self {
        let scratch = scratch.to_owned();
        Self { scratch, run_bytes: RUN_BYTES, unsorted: Vec::new(), unsorted_bytes: 0, count: 0, writing: None }
    }

    /// Adds an article. One without a time sorts last.
    pub(super) fn push(&mut self, time: Option<Time>, article: Waiting) -> Result<()> {
        self.count += 1;
        let rank = (time.map_or(i64::MAX, |time| time.0), self.count);
        self.unsorted_bytes += article.bytes.capacity() + OVERHEAD_BYTES;
        self.unsorted.push((rank, article));
        if self.unsorted_bytes >= self.run_bytes {
            self.begin_writing().at(&self.scratch)?;
        }
        Ok(())
    }

    fn begin_writing(&mut self) -> io::Result<()> {
        let levels = self.take_levels()?;
        let run = self.take_run();
        let scratch = self.scratch.clone();
        self.writing =
            Some(thread::Builder::new().name("sorting".into()).spawn(move || levels.with(run, 0, &scratch))?);
        Ok(())
    }

    /// Waits until the last run is written, and takes all the runs that are in scratch files.
    fn take_levels(&mut self) -> io::Result<Levels> {
        match self.writing.take() {
            Some(thread) => thread.join().unwrap_or_else(|cause| panic::resume_unwind(cause)),
            None => Ok(Levels::default()),
        }
    }

    /// Sorts the articles that are in memory, and takes them out as a run.
    fn take_run(&mut self) -> Run {
        self.unsorted_bytes = 0;
        self.unsorted.sort_unstable_by_key(|(rank, _)| *rank);
        Box::new(std::mem::take(&mut self.unsorted).into_iter().map(Ok))
    }

    pub(super) fn finish(mut self) -> Result<Sorted> {
        // The last run of a large import would otherwise take its memory for as long as the articles are being stored.
        if self.writing.is_some() && !self.unsorted.is_empty() {
            self.begin_writing().at(&self.scratch)?;
        }
        let Levels(levels) = self.take_levels().at(&self.scratch)?;
        let runs = iter::once(self.take_run()).chain(levels.into_iter().flatten()).collect();
        Ok(Sorted { run: merge(runs).at(&self.scratch)?, scratch: self.scratch })
    }
}

/// The articles of an import, oldest first.
pub struct Sorted {
    run: Run,
    scratch: PathBuf,
}

impl Iterator for Sorted {
    type Item = Result<Waiting>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.run.next()?.map(|(_, article)| article).at(&self.scratch))
    }
}

/// Gives the articles of several runs in order, holding one article of each in memory.
struct Merge {
    runs: Vec<Run>,
    /// The next article of each run, until the run has ended.
    heads: Vec<Option<Waiting>>,
    /// The rank of each head, with the position of its run. The lowest rank is on top.
    ranks: BinaryHeap<Reverse<(Rank, usize)>>,
}

impl Merge {
    fn read_head(&mut self, position: usize) -> io::Result<()> {
        if let Some(entry) = self.runs[position].next() {
            let (rank, article) = entry?;
            self.heads[position] = Some(article);
            self.ranks.push(Reverse((rank, position)));
        }
        Ok(())
    }
}

impl Iterator for Merge {
    type Item = io::Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let Reverse((rank, position)) = self.ranks.pop()?;
        let article = self.heads[position].take()?;
        Some(self.read_head(position).map(|()| (rank, article)))
    }
}

fn merge(runs: Vec<Run>) -> io::Result<Run> {
    let heads = runs.iter().map(|_| None).collect();
    let mut merge = Merge { runs, heads, ranks: BinaryHeap::new() };
    for position in 0..merge.runs.len() {
        merge.read_head(position)?;
    }
    Ok(Box::new(merge))
}

/// Moves a run to a file that has no name, so that it is gone however the process ends.
fn spill(run: Run, scratch: &Path) -> io::Result<Run> {
    let mut encoder = zstd::Encoder::new(tempfile::tempfile_in(scratch)?, ZSTD_LEVEL)?;
    encoder.window_log(WINDOW_LOG)?;
    let mut out = BufWriter::with_capacity(1 << 16, encoder);
    for entry in run {
        let ((time, order), Waiting { source, bytes }) = entry?;
        writeln!(out, "{time} {order} {} {source}", bytes.len())?;
        out.write_all(&bytes)?;
    }
    let mut file = out.into_inner()?.finish()?;
    file.rewind()?;
    let mut input = BufReader::new(zstd::Decoder::new(file)?);
    Ok(Box::new(iter::from_fn(move || read_entry(&mut input).transpose())))
}

/// Reads back one article that [`spill`] wrote. Gives `None` at the end of the file.
fn read_entry(input: &mut impl BufRead) -> io::Result<Option<Entry>> {
    let mut line = String::new();
    if input.read_line(&mut line)? == 0 {
        return Ok(None);
    }
    let (rank, length, source) = parse_entry_line(line.trim_end_matches('\n')).ok_or(io::ErrorKind::InvalidData)?;
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes)?;
    Ok(Some((rank, Waiting { source, bytes })))
}

fn parse_entry_line(line: &str) -> Option<(Rank, usize, Source)> {
    let mut words = line.split(' ');
    let time = words.next()?.parse().ok()?;
    let order = words.next()?.parse().ok()?;
    let length = words.next()?.parse().ok()?;
    let source = words.next()?.parse().ok()?;
    Some(((time, order), length, source))
}
