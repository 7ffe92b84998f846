//! Writes out the files in articles that are already held. A subscriber does the same for new ones.

use std::{collections::BTreeSet, fs, ops::ControlFlow, path::Path};

use compeer_protocol::article::{Decoded, Product, valid_groups};
use compeer_store::{Advance, Error, Handle, Order, Result, View};
use serde::{Deserialize, Serialize};

use super::folder::put_into;

/// What [`extract_files`] has done.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Extracted {
    /// How many files were written, or were found in the folder already.
    pub written: u64,
    /// How many of those were in the folder already.
    #[serde(default)]
    pub already_there: u64,
    /// Each article that is damaged or whose file cannot be decoded, with the reason.
    pub failed: Vec<String>,
}

/// Writes into `folder` the file of each article in `view` that carries one and that `is_wanted` accepts.
pub fn extract_files(
    view: &View,
    is_wanted: impl Fn(&Decoded<'_>) -> bool,
    folder: &Path,
    advance: Advance<'_>,
) -> Result<Extracted> {
    fs::create_dir_all(folder).map_err(|cause| Error::File { path: folder.into(), cause })?;
    let handles = all_articles(view)?;
    let mut extracted = Extracted::default();
    for (&handle, done) in handles.iter().zip(0..) {
        if !advance(done, handles.len() as u64) {
            return Err(Error::Interrupted);
        }
        let stored = match view.read(handle) {
            Err(error @ Error::Damaged(_)) => {
                extracted.failed.push(error.to_string());
                continue;
            }
            stored => stored?,
        };
        let article = view.decode(&stored.bytes);
        let groups = valid_groups(article.head().get("Newsgroups").unwrap_or_default()).unwrap_or_default();
        // A view does not apply its `@` patterns, so they are applied here.
        if !view.scope().admits(&groups) || !is_wanted(&article) {
            continue;
        }
        match Product::of(&article) {
            Ok(Some(file)) => {
                extracted.already_there += u64::from(put_into(folder, &file)?.was_there);
                extracted.written += 1;
            }
            Ok(None) => {}
            Err(error) => extracted.failed.push(format!("{}: {error}", stored.id)),
        }
    }
    Ok(extracted)
}

/// Lists each article in a view once, even if it is in several of the view's groups.
fn all_articles(view: &View) -> Result<BTreeSet<Handle>> {
    let mut handles = BTreeSet::new();
    for group in view.groups() {
        view.scan(&group, group.low..=group.high, Order::Up, |row| {
            handles.insert(row.handle);
            ControlFlow::<()>::Continue(())
        })?;
    }
    Ok(handles)
}
