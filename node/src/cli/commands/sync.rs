use anyhow::{Result, ensure};
use bytesize::ByteSize;
use compeer_peering::mesh::{self, Mesh, MeshError, Report, Synced};
use serde::{Deserialize, Serialize};

use crate::{
    cli::terminal::{ARTICLE_FIGURES, Output, progress_bar},
    control::{Control, request::Request},
    service::{node::Node, text::counted},
};

/// What a command that syncs has done.
#[derive(Serialize, Deserialize)]
pub(crate) struct SyncResult {
    #[serde(flatten)]
    synced: Synced,
    /// Each member that answered but did not finish fetching from this node, with its reason.
    unsent: Vec<String>,
}

impl SyncResult {
    pub(super) fn of(mesh: &Mesh, synced: Synced) -> Self {
        Self { synced, unsent: mesh.take_unsent() }
    }
}

/// Makes a request that syncs, with a progress bar.
pub(super) async fn run(node: &mut Control, request: Request, output: Output) -> Result<()> {
    let bar = progress_bar("Fetching", ARTICLE_FIGURES);
    let synced = node.call_watching(request, &|progress| progress.show(&bar)).await?;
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

pub(crate) async fn with_all(node: &Node, watcher: mesh::Watcher<'_>) -> Result<SyncResult> {
    if node.federation.hosts().is_empty() {
        check_membership(node)?;
    }
    let mesh = node.mesh().await?;
    Ok(SyncResult::of(mesh, mesh.sync(watcher).await?))
}

pub(super) fn describe(SyncResult { synced, unsent }: &SyncResult) -> String {
    let Report { fetched, reconcile_bytes, article_bytes, refused, sent, level, .. } = synced.report;
    let (fetched, carried, cost) = (counted(fetched, "article"), ByteSize(article_bytes), ByteSize(reconcile_bytes));
    let mut lines = vec![format!("Fetched {fetched} in {carried}, and sent {sent}. Comparing took {cost}.")];
    if refused > 0 {
        lines.push(format!("Refused {} for being too large, or not as described.", counted(refused, "article")));
    }
    lines.extend(synced.unreached.iter().map(|reason| format!("Skipped {reason}.")));
    lines.extend(unsent.iter().map(|reason| format!("Did not finish sending to {reason}.")));
    lines.push(match level {
        true => format!("This node has all that it wants from {}.", counted(synced.reached, "other node")),
        false => "There is more to fetch: run `compeer sync` again later.".into(),
    });
    lines.join("\n")
}
