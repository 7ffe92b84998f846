use anyhow::{Result, ensure};
use compeer_protocol::{Day, Edition, Scope, Wildmat};
use serde::{Deserialize, Serialize};

use super::invite::check_mesh_groups;
use crate::{
    cli::terminal::Output,
    control::{Control, request::Request},
    service::node::Node,
};

/// What is not given stays as it is.
#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// These groups, such as 'comp.*,!comp.os.*'
    #[arg(long, value_name = "W")]
    groups: Option<Wildmat>,
    /// Articles of this day or later
    #[arg(long, value_name = "YYYY-MM-DD")]
    since: Option<Day>,
    /// Articles of this day or earlier
    #[arg(long, value_name = "YYYY-MM-DD")]
    until: Option<Day>,
    /// What members have in this edition: cur, pur or raw
    #[arg(long, value_name = "E")]
    edition: Option<Edition>,
    /// Everything, but for the other flags given
    #[arg(long)]
    all: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Wants {
    asked: Scope,
    /// That, as far as its invitation allows.
    wants: Scope,
    /// Whether this has added anything.
    widened: bool,
    serving: bool,
    /// Whether it has members to fetch from.
    members: bool,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let result: Wants = node.call(Request::Scope(args)).await?;
    let mut text = format!("This node wants {}.", result.wants);
    if result.wants != result.asked {
        text += &format!(" You asked for {}; its invitation sets the rest.", result.asked);
    }
    if !result.members {
        text += " That holds for members, of which it has none. A guest chooses with the flags of `compeer join`.";
    } else if result.widened {
        text +=
            if result.serving { " It is fetching what it lacks." } else { " `compeer sync` fetches what it lacks." };
    }
    output.show_as(&result, text)
}

pub(crate) fn carry_out(node: &Node, args: Args) -> Result<Wants> {
    args.groups.iter().try_for_each(check_mesh_groups)?;
    let (old, everything) = (node.federation.asked(), Scope::of(Edition::Raw));
    let base = if args.all { everything.clone() } else { old.clone() };
    let asked = Scope {
        edition: args.edition.unwrap_or(base.edition),
        groups: args.groups.map_or(base.groups, |groups| everything.in_groups(&groups).groups),
        since: args.since.or(base.since),
        until: args.until.or(base.until),
    };
    ensure!(
        asked.since.zip(asked.until).is_none_or(|(since, until)| since <= until),
        "that would end before it begins: give both --since and --until, or add --all"
    );
    if asked != old {
        node.federation.ask_for(&asked)?;
    }
    let (wants, serving) = (node.federation.wanted(), node.bound.get().is_some());
    Ok(Wants { widened: !old.covers(&asked), asked, wants, serving, members: !node.federation.members().is_empty() })
}
