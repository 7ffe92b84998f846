//! `compeer key`: says what has come of replacing the key, and what is left to do.

use anyhow::Result;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::{operations::key::KeyRequest, text::counted},
};

pub(crate) async fn run(node: &mut Connection, request: KeyRequest, output: Output) -> Result<()> {
    let replaced = node.call(request).await?;
    let mut lines =
        vec![format!("This node's key is now {}, in place of {}.", replaced.node.brief(), replaced.old.brief())];
    match replaced.told {
        Some(true) => lines.push("The members in reach have been told, and tell the others.".into()),
        Some(false) => lines.push("No member was told. They learn of it when this node next calls them.".into()),
        None => {}
    }
    if replaced.awaits_seat {
        lines.push("Its seat as a steward follows once enough other stewards have heard.".into());
    }
    if replaced.ended_tickets > 0 {
        lines.push(format!(
            "{} that led to the old key can no longer be used.",
            counted(replaced.ended_tickets, "open ticket")
        ));
    }
    if replaced.serving {
        lines.push("Restart `compeer serve` now. Until then, this node exchanges nothing with the members.".into());
    }
    lines.push("Bring your backup up to date, since it has the old key.".into());
    output.show_as(&replaced, lines.join("\n"))
}
