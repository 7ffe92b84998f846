//! `compeer verify` and `compeer repair`. Both name the articles that are still damaged, and fail if there are any.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use compeer_store::{Damaged, Findings};
use serde::Serialize;
use serde_json::json;

use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::{
        operations::{
            absolute_path::AbsolutePath,
            verify::{ListDamaged, RepairFromFolder, RepairFromMembers, Verify},
        },
        text::counted,
    },
};

/// The text names no more than this many damaged articles. The JSON names them all.
const MAX_NAMED: usize = 50;

#[derive(clap::Args)]
pub(crate) struct RepairArgs {
    /// First look in this backup, or other data directory
    #[arg(long, value_name = "DIR")]
    from: Option<PathBuf>,
}

#[derive(Serialize)]
struct Verified<'a> {
    #[serde(flatten)]
    findings: &'a Findings,
    damaged: usize,
    articles: &'a [Damaged],
}

pub(crate) async fn run(node: &mut Connection, output: Output) -> Result<()> {
    let findings = node.call_with_percent(Verify, "Verifying").await?;
    let articles = node.call(ListDamaged).await?;
    let damaged = articles.len();
    let mut lines = vec![format!("{} sound, {damaged} damaged.", counted(findings.checked, "record"))];
    lines.extend(findings.mended.iter().map(|file| format!("Wrote {file} anew, from what was sound.")));
    lines.extend(name_articles(&articles));
    output.show_as(&Verified { findings: &findings, damaged, articles: &articles }, lines.join("\n"))?;
    if let Some(file) = findings.unmended.first() {
        bail!("both copies of the journal have lost entries: restore {file} from a backup");
    }
    ensure!(damaged == 0, "damage has cost {}: run `compeer repair`", counted(damaged as u64, "article"));
    Ok(())
}

pub(crate) async fn repair(node: &mut Connection, args: RepairArgs, output: Output) -> Result<()> {
    // If no damage is known yet, the archive is searched for some first.
    if node.call(ListDamaged).await?.is_empty() {
        node.call_with_percent(Verify, "Verifying").await?;
    }
    let damaged_before = node.call(ListDamaged).await?.len();
    if let Some(folder) = args.from {
        node.call(RepairFromFolder(AbsolutePath::of(&folder)?)).await?;
    }
    let unreached = node.call(RepairFromMembers).await?;
    let left = node.call(ListDamaged).await?;

    let repaired = damaged_before.saturating_sub(left.len());
    let mut lines = vec![format!("Repaired {}.", counted(repaired as u64, "article"))];
    lines.extend(name_articles(&left));
    output.show_as(&json!({ "repaired": repaired, "damaged": left.len(), "articles": left }), lines.join("\n"))?;
    if left.is_empty() {
        return Ok(());
    }
    for reason in &unreached {
        remark(format_args!("Skipped {reason}."));
    }
    let left = counted(left.len() as u64, "article");
    bail!("no sound copy was found of {left}: name a backup with --from, or import them again")
}

/// Gives an indented line for each damaged article, with its numbers, and its Message-ID if that is still known.
fn name_articles(articles: &[Damaged]) -> Vec<String> {
    let mut lines = Vec::new();
    for Damaged { message_id, numbers, .. } in articles.iter().take(MAX_NAMED) {
        let mut names: Vec<_> = message_id.iter().map(ToString::to_string).collect();
        names.extend(numbers.iter().map(|(group, number)| format!("{group}:{number}")));
        lines.push(format!("    {}", names.join(" ")));
    }
    if articles.len() > MAX_NAMED {
        lines.push(format!("    and {} more, which --json names", articles.len() - MAX_NAMED));
    }
    lines
}
