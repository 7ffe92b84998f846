//! `compeer sync`: prints what a sync has fetched and sent. `join` and `retransfer --here` print the same.

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::mesh::Report;

use crate::{
    cli::{
        connection::Connection,
        terminal::{ARTICLE_FIGURES, Output, progress_bar},
    },
    service::{
        operations::{
            any_request::AnyRequest,
            operation::Operation,
            sync::{SyncResult, SyncWithAll},
        },
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, output: Output) -> Result<()> {
    perform_and_show(node, SyncWithAll, output).await
}

/// Performs any operation that syncs, with a progress bar, and prints its result.
pub(super) async fn perform_and_show(
    node: &mut Connection,
    operation: impl Operation<Response = SyncResult> + Into<AnyRequest>,
    output: Output,
) -> Result<()> {
    let result = node.call_with_bar(operation, progress_bar("Fetching", ARTICLE_FIGURES)).await?;
    output.show_as(&result, describe(&result))
}

pub(crate) fn describe(SyncResult { synced, unsent, variants, .. }: &SyncResult) -> String {
    let Report { fetched, reconcile_bytes, article_bytes, refused, sent, level, .. } = synced.report;
    let mut lines = vec![format!(
        "Fetched {} in {}, and sent {sent}. Comparing took {}.",
        counted(fetched, "article"),
        ByteSize(article_bytes),
        ByteSize(reconcile_bytes)
    )];
    if *variants > 0 {
        lines.push(format!(
            "Fetched {} of articles that this node holds: see `compeer variant list`.",
            counted(*variants, "other text")
        ));
    }
    if refused > 0 {
        lines.push(format!("Refused {} for being too large, or not as described.", counted(refused, "article")));
    }
    lines.extend(synced.unreached.iter().map(|reason| format!("Skipped {reason}.")));
    lines.extend(unsent.iter().map(|reason| format!("Did not finish sending to {reason}.")));
    if level {
        lines.push(format!("This node has all that it wants from {}.", counted(synced.reached, "other node")));
    } else {
        lines.push("There is more to fetch: run `compeer sync` again later.".into());
    }
    lines.join("\n")
}
