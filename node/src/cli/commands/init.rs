//! `compeer init`. Opening a node makes its key and settings, so this command only names it and says where it is.

use anyhow::Result;
use compeer_protocol::PathName;
use serde_json::json;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::operations::{
        settings::Rename,
        status::{GetStatus, Status},
    },
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The node's name in Path headers, usually its host name
    #[arg(long, value_name = "HOST")]
    name: Option<PathName>,
}

pub(crate) async fn run(node: &mut Connection, args: Args, output: Output) -> Result<()> {
    if let Some(name) = args.name {
        node.call(Rename(name)).await?;
    }
    let Status { node: id, name, data, .. } = node.call(GetStatus).await?;
    let text = format!("{name} is ready, with its settings in {data}/compeer.toml. Start it with `compeer serve`.");
    output.show_as(&json!({ "node": id, "name": name, "data": data }), text)
}
