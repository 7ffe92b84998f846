//! Finds the merges that an earlier process has left unfinished.
//!
//! A large merge takes longer than most commands run. So one that is cut off leaves the files that it has finished,
//! and the next process that flushes goes on from there.

use std::{collections::BTreeMap, fs, path::Path};

use super::run_names::{Flushes, earlier_file, path_of_run, run_owning};

pub(super) struct Unfinished {
    pub(super) flushes: Flushes,
    /// The size of the runs that are being merged.
    pub(super) input_bytes: u64,
    written_bytes: u64,
}

impl Unfinished {
    /// Finds the merges that have left files among the `names` in a folder. `runs` has the flushes and size of each
    /// finished run. If two merges have an input in common, only the first is given.
    pub(super) fn find_all(folder: &Path, names: &[String], runs: &[(Flushes, u64)]) -> Vec<Self> {
        let mut file_counts = BTreeMap::<_, usize>::new();
        for flushes in names.iter().filter_map(|name| run_owning(name)) {
            *file_counts.entry(flushes.into_inner()).or_default() += 1;
        }
        let found = file_counts.into_iter().filter_map(|((first, last), files)| {
            let flushes = first..=last;
            let input_bytes = size_of_inputs(&flushes, runs)?;
            let written_bytes = size_of_first_files(&path_of_run(folder, &flushes), files)?;
            Some(Self { flushes, input_bytes, written_bytes })
        });
        let mut found: Vec<_> = found.collect();
        found.dedup_by(|later, earlier| later.flushes.start() <= earlier.flushes.end());
        found
    }

    /// About how much the merge has still to write.
    pub(super) fn bytes_to_come(&self) -> u64 {
        self.input_bytes.saturating_sub(self.written_bytes)
    }
}

/// Gives `None` unless several of the runs cover exactly these flushes.
fn size_of_inputs(merged: &Flushes, runs: &[(Flushes, u64)]) -> Option<u64> {
    let first = runs.iter().position(|(flushes, _)| flushes.start() == merged.start())?;
    let last = runs.iter().position(|(flushes, _)| flushes.end() == merged.end())?;
    (first < last).then(|| runs[first..=last].iter().map(|(_, bytes)| bytes).sum())
}

/// Gives `None` if one of them is lacking, as after a deletion that was cut off.
fn size_of_first_files(run: &Path, count: usize) -> Option<u64> {
    (0..count).map(|position| Some(fs::metadata(earlier_file(run, position)).ok()?.len())).sum()
}
