//! `compeer missing`: prints the ids that are cited but not held. Nothing else goes to standard output.

use anyhow::Result;
use compeer_protocol::MessageId;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::{operations::missing::ListMissing, text::counted},
};

pub(crate) async fn run(node: &mut Connection, request: ListMissing, output: Output) -> Result<()> {
    let missing = node.call_with_percent(request, "Reading").await?;
    for reason in &missing.unreached {
        remark(format_args!("Skipped {reason}."));
    }
    if let Some(fetched) = missing.fetched {
        remark(format_args!("Fetched {} from the members.", counted(fetched, "article")));
    }
    if missing.total > missing.ids.len() as u64 {
        remark(format_args!("These are the most cited of {}.", counted(missing.total, "missing article")));
    }
    if missing.total == 0 && !output.is_json {
        remark("No cited article is missing.");
        return Ok(());
    }
    output.show_as(&missing, Vec::from_iter(missing.ids.iter().map(MessageId::as_str)).join("\n"))
}
