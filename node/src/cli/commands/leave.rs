use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::block_in_place;

use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
    service::{node::Node, text::counted},
};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// Leave even if no member can be reached, to be told
    #[arg(long)]
    force: bool,
    /// Only stop following the hosts that this node is a guest of
    #[arg(long, conflicts_with = "force")]
    hosts: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Departure {
    Federation { is_told: bool },
    Hosts { count: u64 },
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    match node.call(Request::Leave(args)).await? {
        Departure::Federation { is_told } => {
            let members = if is_told { "The members know" } else { "No member was told" };
            output
                .show_as(&json!({ "told": is_told }), format!("This node has left, and keeps its articles. {members}."))
        }
        Departure::Hosts { count } => {
            let text = format!("This node has stopped following {}, and keeps its articles.", counted(count, "host"));
            output.show_as(&json!({ "told": false, "hosts": count }), text)
        }
    }
}

/// A node that is only a guest has nothing to leave but its hosts.
pub(crate) async fn carry_out(node: &Node, args: &Args) -> Result<Departure> {
    let has_federation = node.federation.roster().all().next().is_some();
    if has_federation && !args.hosts {
        return Ok(Departure::Federation { is_told: node.mesh().await?.leave(args.force).await? });
    }
    let count = node.federation.hosts().len() as u64;
    ensure!(count > 0, if args.hosts { "this node follows no host" } else { "this node is in no federation" });
    block_in_place(|| node.federation.forget_hosts())?;
    Ok(Departure::Hosts { count })
}
