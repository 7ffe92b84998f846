//! `compeer leave`: says what the node has left, and whether the members know.

use anyhow::Result;
use serde_json::json;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::{
        operations::leave::{Departure, Leave},
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, request: Leave, output: Output) -> Result<()> {
    match node.call(request).await? {
        Departure::Federation { is_told, last_copies, ends_council } => {
            let members = if is_told { "The members know" } else { "No member was told" };
            let mut text = format!("This node has left, and keeps its articles. {members}.");
            if last_copies > 0 {
                text += &format!(" No member in reach has a copy of {}.", counted(last_copies, "article"));
            }
            if ends_council {
                text += " It was the only steward, so the federation has none from now on.";
            }
            output.show_as(&json!({ "told": is_told, "last_copies": last_copies }), text)
        }
        Departure::Hosts { count } => {
            let text = format!("This node has stopped following {}, and keeps its articles.", counted(count, "host"));
            output.show_as(&json!({ "told": false, "hosts": count }), text)
        }
    }
}
