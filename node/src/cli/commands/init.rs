//! `compeer init`. Opening a node makes its key and settings, so this command only names it and says where it is.

use anyhow::Result;
use compeer_protocol::PathName;
use serde_json::json;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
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
        let before = node.call(GetStatus).await?;
        node.call(Rename(name.clone())).await?;
        if before.articles > 0 && before.name != name {
            remark(format_args!("Renamed the node, which was {}. Tell its peers the new name.", before.name));
        }
    }
    let Status { node: id, name, data, .. } = node.call(GetStatus).await?;
    let text = format!("{name} is ready, with its settings in {data}/compeer.toml. Start it with `compeer serve`.");
    output.show_as(&json!({ "node": id, "name": name, "data": data }), text)
}
