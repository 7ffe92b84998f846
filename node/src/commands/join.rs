use std::fmt;

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::mesh::{Report, Synced, Watcher};
use compeer_protocol::{Scope, mesh::Ticket};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{invite::check_mesh_groups, part::Part, sync};
use crate::{
    control::{Control, Request},
    node::Node,
    terminal::{Output, counted},
};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// From `compeer invite` on a member
    pub(super) ticket: String,
    #[command(flatten)]
    pub(super) part: Part,
    /// Only show the size against free space; the ticket stays good
    #[arg(long)]
    pub(super) dry_run: bool,
}

/// What a backfill would need.
#[derive(Serialize, Deserialize)]
pub(crate) struct Estimate {
    pub(super) articles: u64,
    pub(super) bytes: u64,
    pub(super) free_bytes: u64,
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.articles == 0 {
            return f.write_str("There is nothing new in those groups and dates.");
        }
        // Packs and index together take about three quarters of the text.
        let (text, disk, free) = (ByteSize(self.bytes), ByteSize(self.bytes / 4 * 3), ByteSize(self.free_bytes));
        write!(
            f,
            "Up to {} with {text} of text, to take {disk} of disk; {free} is free.",
            counted(self.articles, "article")
        )?;
        if disk > free {
            f.write_str(" That will not fit: narrow it with --groups, --since or --until.")
        } else {
            Ok(())
        }
    }
}

#[derive(Serialize)]
struct DryRun<'a> {
    #[serde(flatten)]
    estimate: &'a Estimate,
    #[serde(flatten)]
    nothing: Report,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    if args.dry_run {
        let estimate: Estimate = node.call(Request::Preview(args)).await?;
        return output.show_as(&DryRun { estimate: &estimate, nothing: Report::default() }, &estimate);
    }
    sync::run(node, Request::Join(args), output).await
}

impl Args {
    fn checked(&self) -> Result<(Ticket, Scope)> {
        check_mesh_groups(&self.part.groups)?;
        Ok((self.ticket.parse()?, self.part.scope()?))
    }
}

pub(crate) async fn preview(node: &Node, args: &Args) -> Result<Estimate> {
    let (ticket, wanted) = args.checked()?;
    let size = node.mesh().await?.preview(&ticket, wanted).await?;
    Ok(Estimate { articles: size.articles, bytes: size.bytes, free_bytes: node.store().free_bytes()? })
}

pub(crate) async fn join(node: &Node, args: &Args, watcher: Watcher<'_>) -> Result<Synced> {
    let (ticket, wanted) = args.checked()?;
    let synced = node.mesh().await?.join(&ticket, &wanted, watcher).await?;
    block_in_place(|| node.store().seal())?;
    Ok(synced)
}
