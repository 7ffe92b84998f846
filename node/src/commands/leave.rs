use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    control::{Control, Request},
    node::Node,
    terminal::Output,
};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// Leave even if no member can be reached, to be told
    #[arg(long)]
    force: bool,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let told: bool = node.call(Request::Leave(args)).await?;
    let members = if told { "The members know" } else { "No member was told" };
    output.show_as(&json!({ "told": told }), format!("This node has left, and keeps its articles. {members}."))
}

pub(crate) async fn carry_out(node: &Node, args: &Args) -> Result<bool> {
    ensure!(node.federation.roster().all().next().is_some(), "this node is in no federation");
    Ok(node.mesh().await?.leave(args.force).await?)
}
