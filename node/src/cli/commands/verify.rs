use std::path::PathBuf;

use anyhow::{Result, ensure};
use compeer_store::{Damaged, Findings};
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::terminal::{Output, remark},
    control::{
        Control,
        request::{AbsolutePath, Request},
    },
    service::{node::Node, text::counted},
};

/// For a person. JSON has all.
const NAMED: usize = 50;

#[derive(clap::Args)]
pub(crate) struct RepairArgs {
    /// First look in this backup, or other data directory
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
}

#[derive(Serialize)]
struct Verified {
    #[serde(flatten)]
    findings: Findings,
    damaged: usize,
    articles: Vec<Damaged>,
}

pub(super) async fn run(node: &mut Control, output: Output) -> Result<()> {
    let findings: Findings = node.call_showing(Request::Verify, "Verifying").await?;
    let articles: Vec<Damaged> = node.call(Request::Damaged).await?;
    let (damaged, unmended) = (articles.len(), findings.unmended.clone());
    let mut lines = vec![format!("{} sound, {damaged} damaged.", counted(findings.checked, "record"))];
    lines.extend(findings.mended.iter().map(|file| format!("Wrote {file} anew, from what was sound.")));
    lines.extend(names(&articles));
    output.show_as(&Verified { findings, damaged, articles }, lines.join("\n"))?;
    ensure!(unmended.is_empty(), "both copies of the journal have lost entries: restore {} from a backup", unmended[0]);
    ensure!(damaged == 0, "damage has cost {}: run `compeer repair`", counted(damaged as u64, "article"));
    Ok(())
}

fn names(articles: &[Damaged]) -> impl Iterator<Item = String> {
    let name = |Damaged { message_id, numbers, .. }: &Damaged| {
        let numbers = numbers.iter().map(|(group, number)| format!("{group}:{number}"));
        format!("    {}", message_id.iter().map(ToString::to_string).chain(numbers).collect::<Vec<_>>().join(" "))
    };
    let more = (articles.len() > NAMED).then(|| format!("    and {} more, which --json names", articles.len() - NAMED));
    articles.iter().take(NAMED).map(name).chain(more)
}

pub(super) async fn repair(node: &mut Control, args: RepairArgs, output: Output) -> Result<()> {
    if node.call::<Vec<Damaged>>(Request::Damaged).await?.is_empty() {
        node.call_showing::<Findings>(Request::Verify, "Verifying").await?;
    }
    let before = node.call::<Vec<Damaged>>(Request::Damaged).await?.len();
    if let Some(folder) = args.from {
        node.call::<()>(Request::RepairFrom(AbsolutePath::of(&folder)?)).await?;
    }
    let unreached: Vec<String> = node.call(Request::Repair).await?;
    let left: Vec<Damaged> = node.call(Request::Damaged).await?;
    let repaired = before.saturating_sub(left.len());
    let lines: Vec<_> =
        [format!("Repaired {}.", counted(repaired as u64, "article"))].into_iter().chain(names(&left)).collect();
    output.show_as(&json!({ "repaired": repaired, "damaged": left.len(), "articles": left }), lines.join("\n"))?;
    unreached.iter().filter(|_| !left.is_empty()).for_each(|reason| remark(format_args!("Skipped {reason}.")));
    ensure!(
        left.is_empty(),
        "no sound copy was found of {}: name a backup with --from, or import them again",
        counted(left.len() as u64, "article")
    );
    Ok(())
}

/// Gives why members were not reached.
pub(crate) async fn ask_members(node: &Node) -> Result<Vec<String>> {
    let is_needed = node.store().totals().damaged > 0 && !node.federation.members().is_empty();
    Ok(if is_needed { node.mesh().await?.repair().await? } else { Vec::new() })
}
