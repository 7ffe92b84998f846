use std::fmt;

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::mesh::{Report, Watcher};
use compeer_protocol::{Scope, mesh::Ticket};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    invite::check_mesh_groups,
    part::Part,
    sync::{self, SyncResult},
};
use crate::{
    cli::terminal::{Output, remark},
    control::{Control, request::Request},
    service::{node::Node, text::counted},
};

#[derive(Clone, clap::Args, Serialize, Deserialize)]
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

/// What can be known of a join before the articles are compared.
#[derive(Serialize, Deserialize)]
pub(crate) struct Outlook {
    /// For all that one other node holds of the groups and dates.
    #[serde(flatten)]
    estimate: Estimate,
    /// What this node holds of them. It may be the same articles, or others.
    held: u64,
    /// Whether the ticket is a guest's. Then no further members add to it.
    guest: bool,
}

impl fmt::Display for Outlook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.estimate.articles == 0 {
            f.write_str("The other node has nothing in those groups and dates.")?;
        } else {
            write!(f, "{}", self.estimate)?;
            if self.held > 0 {
                write!(f, " Any that are among the {} here are not fetched.", counted(self.held, "article"))?;
            }
        }
        if !self.guest {
            f.write_str(" Only one member is counted: what further members hold is fetched too.")?;
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct DryRun<'a> {
    #[serde(flatten)]
    outlook: &'a Outlook,
    #[serde(flatten)]
    nothing: Report,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let outlook: Outlook = node.call(Request::Preview(args.clone())).await?;
    if args.dry_run {
        return output.show_as(&DryRun { outlook: &outlook, nothing: Report::default() }, &outlook);
    }
    remark(&outlook);
    sync::run(node, Request::Join(args), output).await?;
    if outlook.guest {
        remark(
            "This node follows that host as a guest, in `compeer serve` and `compeer sync`, until `compeer leave --hosts`.",
        );
    }
    Ok(())
}

impl Args {
    fn checked(&self) -> Result<(Ticket, Scope)> {
        check_mesh_groups(&self.part.groups)?;
        Ok((self.ticket.parse()?, self.part.scope()?))
    }
}

pub(crate) async fn preview(node: &Node, args: &Args) -> Result<Outlook> {
    let (ticket, wanted) = args.checked()?;
    let theirs = node.mesh().await?.preview(&ticket, wanted.clone()).await?;
    let ours = block_in_place(|| node.store().view(wanted).size())?;
    let estimate = Estimate { articles: theirs.articles, bytes: theirs.bytes, free_bytes: node.store().free_bytes()? };
    Ok(Outlook { estimate, held: ours.articles, guest: ticket.secret.is_none() })
}

pub(crate) async fn join(node: &Node, args: &Args, watcher: Watcher<'_>) -> Result<SyncResult> {
    let (ticket, wanted) = args.checked()?;
    let mesh = node.mesh().await?;
    let synced = mesh.join(&ticket, &wanted, watcher).await?;
    block_in_place(|| node.store().seal())?;
    Ok(SyncResult::of(mesh, synced))
}
