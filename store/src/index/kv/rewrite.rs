//! Writes the rows of existing runs anew: to merge the runs, or to erase old values from them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use byteview::ByteView;

use super::{
    block::Value,
    filter::KeyHash,
    layout::Layouts,
    merge::{Merged, Source},
    order::Order,
    run::{Run, RunScan},
    run_file::RunFile,
    run_writer::FileWriter,
};
use crate::base::error::Result;

/// Rows by their keys.
pub(super) type Rows = BTreeMap<ByteView, Value<ByteView>>;

/// Visits the newest row of each key in these runs, in order of key. Deletions are visited too.
pub(super) fn visit_merged(
    newest_first: &[Arc<Run>],
    mut visit: impl FnMut(&[u8], Value<&[u8]>) -> Result<()>,
) -> Result<()> {
    let kinds: BTreeSet<_> = newest_first.iter().flat_map(|run| &run.files).flat_map(|file| file.kinds()).collect();
    for kind in kinds {
        let scans = newest_first.iter().filter_map(|run| RunScan::of_kind(run, kind));
        let mut rows = Merged::new(scans.map(Source::Run).collect(), Order::Up);
        while let Some((key, value)) = rows.next_row()? {
            visit(key, value)?;
        }
    }
    Ok(())
}

/// The newest row of each of these keys that any of the runs has.
pub(super) fn newest_rows(newest_first: &[Arc<Run>], keys: &[ByteView]) -> Result<Rows> {
    let mut rows = Rows::new();
    for run in newest_first.iter().rev() {
        for key in keys {
            if let Some(value) = run.get(key, KeyHash::of(key), None)? {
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
        if run.get(key, KeyHash::of(key), None)?.is_some_and(|own| own != *value) {
            outdated.insert(run.file_for(key));
        }
    }
    let mut files = run.files.clone();
    for position in outdated {
        let old = &files[position];
        let mut writer = FileWriter::create(&old.path, layouts, position)?;
        visit_merged(&[Run::of(old)], |key, value| writer.push(key, newest.get(key).map_or(value, Option::as_deref)))?;
        writer.finish(&old.path)?;
        files[position] = Arc::new(RunFile::open(&old.path)?);
    }
    Ok(Run { files })
}
