use anyhow::{Result, ensure};
use bytesize::ByteSize;
use compeer_peering::mesh::{self, MeshError, Report, Synced};

use super::join::Estimate;
use crate::{
    control::{Control, Progress, Request},
    node::Node,
    terminal::{ARTICLE_FIGURES, Output, counted, progress_bar, remark},
};

/// Makes a request that syncs, with a progress bar.
pub(super) async fn run(node: &mut Control, request: Request, output: Output) -> Result<()> {
    let (bar, is_join) = (progress_bar("Fetching", ARTICLE_FIGURES), matches!(request, Request::Join(_)));
    let watcher = |progress: Progress| {
        if let Progress::Mesh(mesh::Progress::Started { theirs, ours, free_bytes }) = progress
            && is_join
            && bar.length().is_none()
        {
            let (articles, bytes) =
                (theirs.articles.saturating_sub(ours.articles), theirs.bytes.saturating_sub(ours.bytes));
            bar.suspend(|| remark(Estimate { articles, bytes, free_bytes }));
        }
        progress.show(&bar);
    };
    let synced = node.call_watching(request, &watcher).await?;
    drop(bar);
    output.show_as(&synced, describe(&synced))
}

pub(super) fn check_membership(node: &Node) -> Result<()> {
    let roster = node.federation.roster();
    ensure!(
        roster.all().next().is_some(),
        "this node is in no federation: use `compeer invite` or `compeer join` first"
    );
    ensure!(roster.is_in(), MeshError::NoMember);
    Ok(())
}

pub(crate) async fn with_all(node: &Node, watcher: mesh::Watcher<'_>) -> Result<Synced> {
    check_membership(node)?;
    Ok(node.mesh().await?.sync(watcher).await?)
}

pub(super) fn describe(synced: &Synced) -> String {
    let Report { fetched, reconcile_bytes, article_bytes, refused, sent, level, .. } = synced.report;
    let (fetched, carried, cost) = (counted(fetched, "article"), ByteSize(article_bytes), ByteSize(reconcile_bytes));
    let mut lines = vec![format!("Fetched {fetched} in {carried}, and sent {sent}. Comparing took {cost}.")];
    if refused > 0 {
        lines.push(format!("Refused {} for being too large, or not as described.", counted(refused, "article")));
    }
    lines.extend(synced.unreached.iter().map(|reason| format!("Skipped {reason}.")));
    lines.push(match level {
        true => format!("Level with {}.", counted(synced.reached, "member")),
        false => "Not level yet: run `compeer sync` again later.".into(),
    });
    lines.join("\n")
}
