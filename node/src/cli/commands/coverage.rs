use std::fmt::Write;

use anyhow::Result;
use compeer_peering::mesh::{Coverage, CoverageCell};
use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::{invite::check_mesh_groups, part::Part};
use crate::{
    cli::terminal::{Output, progress_bar},
    control::{Control, request::Request},
    service::{node::Node, text::counted},
};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    #[command(flatten)]
    part: Part,
    /// Only the years in which some article has a single copy
    #[arg(long)]
    single: bool,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let spinner = progress_bar("Asking", "{elapsed}");
    let coverage: Coverage = node.call(Request::Coverage(args)).await?;
    drop(spinner);
    output.show_as(&coverage, table(&coverage)?)
}

pub(crate) async fn gather(node: &Node, args: &Args) -> Result<Coverage> {
    check_mesh_groups(&args.part.groups)?;
    let mut coverage = node.mesh().await?.coverage(&args.part.scope()?).await?;
    coverage.cells.retain(|cell| cell.single > 0 || !args.single);
    Ok(coverage)
}

fn table(Coverage { cells, reached, unreached }: &Coverage) -> Result<String> {
    let width = cells.iter().map(|cell| cell.group.as_str().chars().count()).fold("Group".len(), usize::max);
    let mut text = String::new();
    let mut row = |group: &str, year: &str, [total, held, members, single]: [String; 4]| {
        writeln!(text, "{group:width$}  {year:7} {total:>11} {held:>11} {members:>8} {single:>11}")
    };
    row("Group", "Year", ["Articles", "Here", "Members", "One copy"].map(String::from))?;
    for CoverageCell { group, year, held, members, total, single } in cells {
        let year = year.map_or("undated".into(), |year| year.to_string());
        row(group.as_str(), &year, [*total, *held, members.len() as u64, *single].map(|n| HumanCount(n).to_string()))?;
    }
    unreached.iter().try_for_each(|reason| writeln!(text, "Skipped {reason}."))?;
    let at_risk = counted(cells.iter().map(|cell| cell.single).fold(0, u64::saturating_add), "article");
    write!(text, "Asked {}. One copy only: {at_risk}, counted in each of their groups.", counted(*reached, "member"))?;
    Ok(text)
}
