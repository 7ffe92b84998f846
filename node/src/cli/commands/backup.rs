//! `compeer backup` and `compeer restore`.

use std::path::PathBuf;

use anyhow::Result;
use bytesize::ByteSize;
use tokio::task::block_in_place;

use super::verify;
use crate::{
    cli::{
        connection::{Connection, with_node},
        terminal::{Output, PERCENT_FIGURES, progress_bar, remark},
    },
    service::{
        config::home::Home,
        operations::{
            absolute_path::AbsolutePath,
            backup::{BackUp, Restore},
        },
        text::counted,
    },
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A new folder, or an earlier backup of this node
    dir: PathBuf,
    /// Also read what the backup has already, and replace what is damaged there
    #[arg(long)]
    check: bool,
}

pub(crate) async fn run(node: &mut Connection, Args { dir, check }: Args, output: Output) -> Result<()> {
    let request = BackUp { folder: AbsolutePath::of(&dir)?, checks_all: check };
    let copied = node.call_with_percent(request, "Copying").await?;
    let files = counted(copied.files, "file");
    output.show_as(&copied, format!("{dir:?} is up to date. That took {files}, {}.", ByteSize(copied.bytes)))
}

/// Copies a backup into `home`, and then verifies the result.
pub(crate) async fn restore(home: &Home, request: Restore, output: Output) -> Result<()> {
    let bar = progress_bar("Copying", PERCENT_FIGURES);
    let advance = |done, total| {
        bar.set_length(total);
        bar.set_position(done);
        true
    };
    let copied = block_in_place(|| request.copy_into(home, &advance))?;
    drop(bar);
    remark(format_args!("Restored {} to {:?}.", ByteSize(copied.bytes), home.path()));
    with_node(home, async |node| verify::run(node, output).await).await
}
