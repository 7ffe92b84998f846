//! `compeer policy`: prints how many articles the `[curation]` settings move between editions.

use anyhow::Result;
use compeer_peering::curation::Shift;
use serde_json::json;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::{operations::policy::PolicyRequest, text::counted},
};

pub(crate) async fn run(node: &mut Connection, request: PolicyRequest, output: Output) -> Result<()> {
    let shifts = node.call(request).await?;
    let applied = request == PolicyRequest::Apply;
    let moved = shifts.iter().map(|shift| shift.articles).sum();
    let verb = if applied { "Moved" } else { "`compeer policy apply` would move" };
    let mut text = format!("{verb} {}.\n", counted(moved, "article"));
    for Shift { from, to, articles, examples } in &shifts {
        text += &format!("{articles} from {from} to {to}, such as:\n    {}\n", examples.join("\n    "));
    }
    output.show_as(&json!({ "applied": applied, "moved": moved, "shifts": shifts }), text)
}

pub(crate) fn warn_of_pending() {
    remark(
        "The [curation] settings have changed, or this version has new ones, and they are not in force: see `compeer policy preview`.",
    );
}
