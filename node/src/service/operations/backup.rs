//! Backups of a whole node. The store copies the archive, and this file adds the operator's key and settings.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use compeer_store::{Advance, Copied, write_whole};
use serde::{Deserialize, Serialize};

use super::{
    absolute_path::AbsolutePath,
    operation::{Operation, run_with_progress},
};
use crate::service::{config::home::Home, node::Node, progress::Watcher};

#[derive(Serialize, Deserialize)]
pub(crate) struct BackUp {
    pub(crate) folder: AbsolutePath,
    /// Whether to read what the backup has already, and replace what is damaged there.
    pub(crate) checks_all: bool,
}

impl Operation for BackUp {
    type Response = Copied;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Copied> {
        run_with_progress(node, watcher, move |node, advance| self.copy(node, advance)).await
    }
}

impl BackUp {
    fn copy(&self, node: &Node, advance: Advance<'_>) -> Result<Copied> {
        let folder = self.folder.path();
        let data = node.home.path();
        let backup = Home::create(Some(folder.to_owned()))?;
        let is_empty = fs::read_dir(folder)?.flatten().all(|entry| entry.file_name() == "lost+found");
        ensure!(
            is_empty || key_in(folder) == key_in(data),
            "{folder:?} is neither empty nor a backup of this node: name another folder"
        );
        // The key goes first, so that an interrupted backup is recognised as this node's.
        if is_empty {
            copy_if_present(Home::KEY, data, backup.path())?;
        }
        let copied = node.store().back_up(folder, self.checks_all, advance)?;
        for name in Home::FILES {
            copy_if_present(name, data, backup.path())?;
        }
        Ok(copied)
    }
}

/// A request to fill a new data directory from a backup. It is no `Operation`, since there is no node yet to perform it.
#[derive(clap::Args)]
pub(crate) struct Restore {
    /// What `compeer backup` wrote
    dir: PathBuf,
    /// More than any group can have gained since the backup, so that no number means a second article [default: 1000000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1_000_000_000))]
    skip_numbers: Option<u32>,
}

impl Restore {
    pub(crate) fn copy_into(&self, home: &Home, advance: Advance<'_>) -> Result<Copied> {
        let backup = &self.dir;
        let data = home.path();
        let backup_key =
            key_in(backup).with_context(|| format!("{backup:?} is no backup: name what `compeer backup` wrote"))?;
        let has_other_key = key_in(data).is_some_and(|key| key != backup_key);
        ensure!(
            !has_other_key && !data.join("archive").exists(),
            "{data:?} is in use as a node already: name a new directory with --data"
        );
        for name in Home::FILES {
            if !data.join(name).exists() {
                copy_if_present(name, backup, data)?;
            }
        }
        Ok(compeer_store::restore(backup, data, self.skip_numbers, advance)?)
    }
}

fn key_in(folder: &Path) -> Option<String> {
    fs::read_to_string(folder.join(Home::KEY)).ok().map(|key| key.trim().to_owned())
}

fn copy_if_present(name: &str, from: &Path, to: &Path) -> Result<()> {
    let source = from.join(name);
    if source.exists() {
        let bytes = fs::read(&source).with_context(|| format!("cannot read {source:?}"))?;
        write_whole(&to.join(name), &bytes)?;
    }
    Ok(())
}
