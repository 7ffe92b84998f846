use anyhow::Result;
use compeer_protocol::PathName;
use serde_json::json;

use super::status::Status;
use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
    service::node::Node,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The node's name in Path headers, usually its host name
    #[arg(long, value_name = "HOST")]
    name: Option<PathName>,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    if let Some(name) = args.name {
        node.call::<()>(Request::Name(name)).await?;
    }
    let Status { node, name, data, .. } = node.call(Request::Status).await?;
    let text = format!("{name} is ready, with its settings in {data}/compeer.toml. Start it with `compeer serve`.");
    output.show_as(&json!({ "node": node, "name": name, "data": data }), text)
}

pub(crate) fn rename(node: &Node, name: &PathName) -> Result<()> {
    node.edit_config(|document| {
        document["name"] = toml_edit::value(name.as_str());
        Ok(())
    })
}
