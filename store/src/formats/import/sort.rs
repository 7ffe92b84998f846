//! Sorts any number of articles by date in bounded memory, by merging sorted runs kept in scratch files.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
    iter,
    path::{Path, PathBuf},
};

use compeer_protocol::{Source, Time};

use crate::base::error::{At, Result};

const RUN_BYTES: usize = 32 << 20;
/// Runs merged at once. Each costs a file and a decoder.
const FAN_IN: usize = 32;
/// What an article costs in memory beyond its text.
const OVERHEAD_BYTES: usize = 160;

/// An article that has been read and not yet stored.
#[derive(Debug)]
pub struct Waiting {
    /// The file that it came from.
    pub source: Source,
    /// Its text, which is known to parse.
    pub bytes: Vec<u8>,
}

/// The time, then the order of reading.
type Rank = (i64, u64);
type Run = Box<dyn Iterator<Item = io::Result<(Rank, Waiting)>> + Send>;

pub(super) struct Sorter {
    scratch: PathBuf,
    pub(super) run_bytes: usize,
    unsorted: Vec<(Rank, Waiting)>,
    unsorted_bytes: usize,
    count: u64,
    /// A run at one level is [`FAN_IN`] runs of the level before.
    levels: Vec<Vec<Run>>,
}

impl Sorter {
    pub(super) fn new(scratch: &Path) -> Self {
        let scratch = scratch.to_owned();
        Self { scratch, run_bytes: RUN_BYTES, unsorted: Vec::new(), unsorted_bytes: 0, count: 0, levels: Vec::new() }
    }

    pub(super) fn push(&mut self, time: Option<Time>, article: Waiting) -> Result<()> {
        self.count += 1;
        self.unsorted_bytes += article.bytes.capacity() + OVERHEAD_BYTES;
        self.unsorted.push(((time.map_or(i64::MAX, |time| time.0), self.count), article));
        if self.unsorted_bytes < self.run_bytes {
            return Ok(());
        }
        let mut run = self.take_run();
        for level in 0.. {
            self.levels.resize_with(self.levels.len().max(level + 1), Vec::new);
            self.levels[level].push(spill(run, &self.scratch).at(&self.scratch)?);
            if self.levels[level].len() < FAN_IN {
                break;
            }
            run = merge(std::mem::take(&mut self.levels[level])).at(&self.scratch)?;
        }
        Ok(())
    }

    fn take_run(&mut self) -> Run {
        self.unsorted_bytes = 0;
        self.unsorted.sort_unstable_by_key(|(rank, _)| *rank);
        Box::new(std::mem::take(&mut self.unsorted).into_iter().map(Ok))
    }

    pub(super) fn finish(mut self) -> Result<Sorted> {
        let runs = iter::once(self.take_run()).chain(self.levels.into_iter().flatten()).collect();
        Ok(Sorted { run: merge(runs).at(&self.scratch)?, scratch: self.scratch })
    }
}

/// Articles in order.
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

fn merge(mut runs: Vec<Run>) -> io::Result<Run> {
    let mut heads = runs.iter_mut().map(|run| run.next().transpose()).collect::<io::Result<Vec<_>>>()?;
    let mut order: BinaryHeap<_> =
        heads.iter().zip(0usize..).filter_map(|(head, index)| Some(Reverse((head.as_ref()?.0, index)))).collect();
    Ok(Box::new(iter::from_fn(move || {
        let Reverse((_, index)) = order.pop()?;
        let next = match runs[index].next().transpose() {
            Ok(next) => next,
            Err(error) => return Some(Err(error)),
        };
        order.extend(next.as_ref().map(|(rank, _)| Reverse((*rank, index))));
        std::mem::replace(&mut heads[index], next).map(Ok)
    })))
}

/// Moves a run to a file that has no name, so that it is gone however the process ends.
fn spill(run: Run, scratch: &Path) -> io::Result<Run> {
    let mut out = BufWriter::with_capacity(1 << 16, zstd::Encoder::new(tempfile::tempfile_in(scratch)?, -1)?);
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

fn read_entry(input: &mut impl BufRead) -> io::Result<Option<(Rank, Waiting)>> {
    let Some(line) = input.by_ref().lines().next().transpose()? else { return Ok(None) };
    let mut words = line.split(' ');
    let mut parse = || {
        let rank = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        Some((rank, words.next()?.parse().ok()?, words.next()?.parse().ok()?))
    };
    let (rank, length, source) = parse().ok_or(io::ErrorKind::InvalidData)?;
    let mut bytes = vec![0; length];
    input.read_exact(&mut bytes)?;
    Ok(Some((rank, Waiting { source, bytes })))
}
