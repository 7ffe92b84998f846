//! `compeer coverage`: prints a table of the copies in each group and year.

use anyhow::{Result, ensure};
use compeer_peering::mesh::{Coverage, CoverageCell};
use compeer_store::CitedShare;
use indicatif::HumanCount;
use serde_json::json;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, elapsed_bar},
    },
    service::{
        keeping,
        operations::{coverage::GetCoverage, missing::CitedShares},
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, request: GetCoverage, output: Output) -> Result<()> {
    if request.cited {
        let shares = node.call_with_percent(CitedShares(request.part), "Reading").await?;
        return output.show_as(&json!({ "cited": shares }), cited_table(&shares));
    }
    let must_be_safe = request.check;
    let report = node.call_with_bar(request, elapsed_bar("Asking")).await?;
    let mut lines = vec![table(&report.coverage)];
    if report.keeping.members.len() > 1 || report.keeping.lost > 0 {
        lines.extend(
            keeping::assessments(&report.keeping)
                .iter()
                .map(|assessment| format!("In the whole federation, {}.", assessment.text)),
        );
    }
    output.show_as(&report, lines.join("\n"))?;
    ensure!(
        !must_be_safe || report.keeping.at_risk + report.keeping.lost == 0,
        "some articles are lost or have too few copies"
    );
    Ok(())
}

fn table(Coverage { cells, reached, unreached }: &Coverage) -> String {
    let width = cells.iter().map(|cell| cell.group.as_str().chars().count()).fold("Group".len(), usize::max);
    let row = |group: &str, year: &str, [total, held, members, single]: [String; 4]| {
        format!("{group:width$}  {year:7} {total:>11} {held:>11} {members:>8} {single:>11}")
    };
    let mut lines = vec![row("Group", "Year", ["Articles", "Here", "Members", "One copy"].map(String::from))];
    for CoverageCell { group, year, held, members, total, single } in cells {
        let year = year.map_or("undated".into(), |year| year.to_string());
        let figures = [*total, *held, members.len() as u64, *single].map(|count| HumanCount(count).to_string());
        lines.push(row(group.as_str(), &year, figures));
    }
    lines.extend(unreached.iter().map(|reason| format!("Skipped {reason}.")));
    let asked = counted(*reached, "member");
    let at_risk = counted(cells.iter().map(|cell| cell.single).fold(0, u64::saturating_add), "article");
    lines.push(format!("Asked {asked}. One copy only: {at_risk}, counted in each of their groups."));
    lines.join("\n")
}

fn cited_table(shares: &[CitedShare]) -> String {
    if shares.is_empty() {
        return "No article there refers to another.".into();
    }
    let width = shares.iter().map(|share| share.group.as_str().chars().count()).fold("Group".len(), usize::max);
    let row = |[group, year, cited, held, share]: [&str; 5]| {
        format!("{group:width$}  {year:7} {cited:>11} {held:>11} {share:>6}")
    };
    let mut lines = vec![row(["Group", "Year", "Cited", "Held", "Share"])];
    for CitedShare { group, year, cited, held, .. } in shares {
        let year = year.map_or("undated".into(), |year| year.to_string());
        let [cited_text, held_text] = [cited, held].map(|&count| HumanCount(count).to_string());
        lines.push(row([group.as_str(), &year, &cited_text, &held_text, &format!("{}%", held * 100 / cited)]));
    }
    lines.join("\n")
}
