use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use compeer_store::{Advance, Copied, write_whole};
use tokio::task::block_in_place;

use super::verify;
use crate::{
    cli::terminal::{Output, progress_bar, remark},
    control::{
        Control,
        request::{AbsolutePath, Request},
    },
    service::{config::home::Home, node::Node, text::counted},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A new folder, or an earlier backup of this node
    dir: PathBuf,
    /// Also read what the backup has already, and replace what is damaged there
    #[arg(long)]
    check: bool,
}

#[derive(clap::Args)]
pub(crate) struct RestoreArgs {
    /// What `compeer backup` wrote
    dir: PathBuf,
    /// More than any group can have gained since the backup, so that no number means a second article [default: 1000000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1_000_000_000))]
    skip_numbers: Option<u32>,
}

pub(super) async fn run(node: &mut Control, Args { dir, check }: Args, output: Output) -> Result<()> {
    let copied: Copied = node.call_showing(Request::Backup(AbsolutePath::of(&dir)?, check), "Copying").await?;
    output.show_as(
        &copied,
        format!("{dir:?} is up to date. That took {}, {}.", counted(copied.files, "file"), ByteSize(copied.bytes)),
    )
}

fn key_in(folder: &Path) -> Option<String> {
    fs::read_to_string(folder.join(Home::KEY)).ok().map(|key| key.trim().to_owned())
}

fn copy_files(from: &Path, to: &Path, names: impl IntoIterator<Item = &'static str>) -> Result<()> {
    for (from, to) in names.into_iter().map(|name| (from.join(name), to.join(name))).filter(|(from, _)| from.exists()) {
        write_whole(&to, &fs::read(&from).with_context(|| format!("cannot read {from:?}"))?)?;
    }
    Ok(())
}

pub(crate) fn carry_out(node: &Node, folder: &Path, checks_all: bool, advance: Advance<'_>) -> Result<Copied> {
    let (own, backup) = (node.home.path(), Home::create(Some(folder.to_owned()))?);
    let is_new = fs::read_dir(folder)?.flatten().all(|entry| entry.file_name() == "lost+found");
    ensure!(
        is_new || key_in(folder) == key_in(own),
        "{folder:?} is neither empty nor a backup of this node: name another folder"
    );
    copy_files(own, backup.path(), is_new.then_some(Home::KEY))?;
    let copied = node.store().back_up(folder, checks_all, advance)?;
    copy_files(own, backup.path(), Home::FILES).map(|()| copied)
}

pub(super) async fn restore(home: &Home, RestoreArgs { dir, skip_numbers }: RestoreArgs, output: Output) -> Result<()> {
    let (own, key) = (home.path(), key_in(&dir));
    ensure!(key.is_some(), "{dir:?} is no backup: name what `compeer backup` wrote");
    ensure!(
        key_in(own).is_none_or(|own| Some(own) == key) && !own.join("archive").exists(),
        "{own:?} is in use as a node already: name a new directory with --data"
    );
    let bar = progress_bar("Copying", "{percent}%, {eta} left");
    let advance = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        true
    };
    let copied = block_in_place(|| {
        copy_files(&dir, own, Home::FILES.into_iter().filter(|name| !own.join(name).exists()))?;
        anyhow::Ok(compeer_store::restore(&dir, own, skip_numbers, &advance)?)
    })?;
    drop(bar);
    remark(format_args!("Restored {} to {own:?}.", ByteSize(copied.bytes)));
    super::with_node(home, async |node| verify::run(node, output).await).await
}
