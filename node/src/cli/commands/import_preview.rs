//! `compeer import --dry-run`: counts what an import would store.

use std::collections::HashSet;

use anyhow::Result;
use compeer_protocol::{Article, Day};
use compeer_store::import::Sorted;

use crate::{
    cli::connection::Connection,
    service::operations::import::{ImportCounts, PreviewImport},
};

/// A question ends with the day in which it reaches this many copies, or else at ten times as many.
const COPIES_IN_A_QUESTION: usize = 50_000;

/// Copies of one article nearly always have one date. So it is enough to compare those that come close together.
pub(super) async fn preview(node: &mut Connection, sorted: Sorted, counts: &mut ImportCounts) -> Result<()> {
    let mut copies = HashSet::new();
    let mut day = Day::UNDATED;
    for waiting in sorted {
        let article = Article::parse(waiting?.bytes)?;
        if copies.len() >= COPIES_IN_A_QUESTION * if article.day() == day { 10 } else { 1 } {
            counts.add_batch(&node.call(PreviewImport(copies.drain().collect())).await?);
        }
        day = article.day();
        let is_new = copies.insert((article.key().short(), article.content_hash().prefix()));
        counts.duplicates += u64::from(!is_new);
    }
    counts.add_batch(&node.call(PreviewImport(copies.into_iter().collect())).await?);
    Ok(())
}
