//! Writes the rows of existing runs anew: to merge the runs, or to erase old values from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use byteview::ByteView;

use super::{
    block::{Value, has_deletion},
    layout::{Layouts, kind_of},
    merge::{Merged, Source},
    order::Order,
    run::{Run, RunScan},
    run_file::RunFile,
    run_writer::{FileWriter, RunWriter},
};
use crate::base::error::{Error, Result};

/// Rows by their keys.
pub(super) type Rows = BTreeMap<ByteView, Value<ByteView>>;

/// For each kind, the newest row of each key in these runs, from the key `first` on. Deletions are given too.
fn merged_kinds<'a>(newest_first: &'a [Arc<Run>], first: &'a [u8]) -> impl Iterator<Item = Merged<'a>> {
    (kind_of(first)..=u8::MAX).map(move |kind| {
        let lowest_of_kind = [kind];
        let scans = newest_first.iter().filter_map(|run| RunScan::rest_of_kind(run, first.max(&lowest_of_kind)));
        Merged::new(scans.map(Source::Run).collect(), Order::Up)
    })
}

/// Copies the rows of several runs into one.
pub(super) struct Copying<'a> {
    pub(super) newest_first: &'a [Arc<Run>],
    pub(super) keeps_deletions: bool,
    /// Once this is set, the copying ends with [`Error::Interrupted`].
    pub(super) is_stopping: &'a AtomicBool,
}

impl Copying<'_> {
    /// Writes the rows that come after those which `writer` has already.
    pub(super) fn run(&self, writer: &mut RunWriter) -> Result<()> {
        let first = writer.lowest_key_to_come().to_vec();
        for rows in merged_kinds(self.newest_first, &first) {
            self.copy_kind(rows, writer)?;
        }
        Ok(())
    }

    fn copy_kind(&self, mut rows: Merged<'_>, writer: &mut RunWriter) -> Result<()> {
        while rows.next_row()?.is_some() {
            if self.is_stopping.load(Ordering::Relaxed) {
                return Err(Error::Interrupted);
            }
            // Rows that are filed by arrival seldom mingle with another run's, so their blocks need no compressing anew.
            if let Some(block) = rows.whole_block()
                && (self.keeps_deletions || !has_deletion(block.rows)?)
            {
                writer.push_block(&block)?;
                rows.skip_rest_of_block();
            } else if let Some((key, value)) = rows.row()
                && (self.keeps_deletions || value.is_some())
            {
                writer.push(key, value)?;
            }
        }
        Ok(())
    }
}

/// The newest row of each of these keys that any of the runs has.
pub(super) fn newest_rows(newest_first: &[Arc<Run>], keys: &[ByteView]) -> Result<Rows> {
    let mut rows = Rows::new();
    for run in newest_first.iter().rev() {
        for key in keys {
            if let Some(value) = run.get(key)? {
                rows.insert(key.clone(), value);
            }
        }
    }
    Ok(rows)
}

/// Gives a run in which the `newest` rows stand in place of their older values. Only the files that have such a value
/// are written anew.
pub(super) fn without_old_values(run: &Run, newest: &Rows, layouts: &Layouts) -> Result<Run> {
    let mut outdated = BTreeSet::new();
    for (key, value) in newest {
        if run.get(key)?.is_some_and(|own| own != *value) {
            outdated.insert(run.file_for(key));
        }
    }
    let mut files = run.files().to_vec();
    for position in outdated {
        let old = &files[position];
        let mut writer = FileWriter::create(&old.path, layouts, position)?;
        for mut rows in merged_kinds(&[Arc::new(Run::of(vec![old.clone()]))], &[]) {
            while let Some((key, value)) = rows.next_row()? {
                writer.push(key, newest.get(key).map_or(value, Option::as_deref))?;
            }
        }
        writer.finish(&old.path)?;
        files[position] = Arc::new(RunFile::open(&old.path, layouts)?);
    }
    Ok(Run::of(files))
}
