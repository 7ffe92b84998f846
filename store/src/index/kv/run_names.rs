//! What the files of a run are called.
//!
//! Flushes are numbered from 1, and a run's name says which it covers, as in `5-12.run`. That is the run's last file,
//! which is written last. Any files before it are called `5-12.run.0`, `5-12.run.1` and so on.

use std::{
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

pub(super) type Flushes = RangeInclusive<u64>;

/// The path of a run, which is that of its last file.
pub(super) fn path_of_run(folder: &Path, flushes: &Flushes) -> PathBuf {
    folder.join(format!("{}-{}.run", flushes.start(), flushes.end()))
}

/// The path of one of the files that come before a run's last.
pub(super) fn earlier_file(run: &Path, position: usize) -> PathBuf {
    run.with_added_extension(position.to_string())
}

/// The flushes of the run whose last file has this name.
pub(super) fn run_named(name: &str) -> Option<Flushes> {
    run_owning(name).filter(|_| name.ends_with(".run"))
}

/// The flushes of the run that the file with this name belongs to.
pub(super) fn run_owning(name: &str) -> Option<Flushes> {
    let (flushes, _) = name.split_once(".run")?;
    let (first, last) = flushes.split_once('-')?;
    Some(first.parse().ok()?..=last.parse().ok()?)
}
