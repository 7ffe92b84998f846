use anyhow::Result;
use compeer_peering::curation::{Shift, Shifts};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    cli::terminal::{Output, remark},
    control::{Control, request::Request},
    service::{node::Node, text::counted},
};

#[derive(Clone, Copy, PartialEq, clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Show what the settings in compeer.toml would do
    Preview,
    /// Apply them to the whole archive
    Apply,
}

pub(super) async fn run(node: &mut Control, command: Command, output: Output) -> Result<()> {
    let shifts: Shifts = node.call(Request::Policy(command)).await?;
    let (applied, moved) = (command == Command::Apply, shifts.iter().map(|shift| shift.articles).sum());
    let mut text = format!(
        "{} {}.\n",
        if applied { "Moved" } else { "`compeer policy apply` would move" },
        counted(moved, "article")
    );
    for Shift { from, to, articles, examples } in &shifts {
        text += &format!("{articles} from {from} to {to}, such as:\n    {}\n", examples.join("\n    "));
    }
    output.show_as(&json!({ "applied": applied, "moved": moved, "shifts": shifts }), text)
}

pub(crate) fn carry_out(node: &Node, command: Command) -> Result<Shifts> {
    let shifts = node.site.try_policy(&node.home.config()?.curation, command == Command::Apply)?;
    if command == Command::Apply {
        node.edit_config(|_| Ok(()))?;
    }
    Ok(shifts)
}

/// Whether `compeer.toml` has curation settings that are not in force.
pub(crate) fn is_pending(node: &Node) -> bool {
    node.home.config().is_ok_and(|config| config.curation != node.site.policy())
}

pub(super) fn warn_of_pending() {
    remark("The [curation] settings have changed, and are not in force: see `compeer policy preview`.");
}
