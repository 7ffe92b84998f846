use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::{Expiry, Leap};
use compeer_store::Advance;
use serde::{Deserialize, Serialize};

use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
    service::{node::Node, text::counted},
};

#[derive(Clone, Copy, clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Show what the settings in compeer.toml would do
    Preview,
    /// Apply them to the whole archive
    Apply {
        /// The clock is right: count the time by which it has leapt, or for which the node was off
        #[arg(long)]
        trust_clock: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Tried {
    applied: bool,
    #[serde(flatten)]
    expiry: Expiry,
    /// The time that was not counted.
    clock_leap: Option<Leap>,
}

pub(super) async fn run(node: &mut Control, step: Command, output: Output) -> Result<()> {
    let tried: Tried = node.call_showing(Request::Retention(step), "Sifting").await?;
    let Expiry { articles, bytes, examples, widened } = &tried.expiry;
    let verb = if tried.applied { "Erased" } else { "`compeer retention apply` would erase" };
    let mut lines = vec![format!("{verb} {} with {} of text.", counted(*articles, "article"), ByteSize(*bytes))];
    lines.extend(examples.iter().map(|example| format!("    {example}")));
    if *widened {
        lines.push("These rules are wider than the last, so what has expired may come again.".into());
    }
    if let Some(leap) = tried.clock_leap {
        lines.push(format!("Warning: {leap}."));
    }
    output.show_as(&tried, lines.join("\n"))
}

pub(crate) fn carry_out(node: &Node, step: Command, advance: Advance<'_>) -> Result<Tried> {
    let rules = node.home.config()?.retention;
    if let Command::Apply { trust_clock: true } = step {
        node.site.trust_clock()?;
    }
    let applied = matches!(step, Command::Apply { .. });
    let expiry = node.site.try_retention(&rules, applied, advance)?;
    Ok(Tried { applied, expiry, clock_leap: node.site.long_clock_leap()? })
}
