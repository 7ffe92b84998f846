//! Levels this node with every member and host in reach. `join` and `retransfer --here` share its response.

use std::sync::Arc;

use anyhow::{Result, ensure};
use compeer_peering::mesh::{self, Mesh, MeshError, Synced};
use serde::{Deserialize, Serialize};

use super::operation::Operation;
use crate::service::{
    node::Node,
    progress::{Progress, Watcher},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct SyncWithAll;

#[derive(Serialize, Deserialize)]
pub(crate) struct SyncResult {
    #[serde(flatten)]
    pub(crate) synced: Synced,
    /// Each member that answered but did not finish fetching from this node, with its reason.
    pub(crate) unsent: Vec<String>,
    /// How many of the fetched articles came in whole chunks.
    #[serde(default)]
    pub(crate) passed_through: u64,
    /// How many differing copies of held articles came.
    #[serde(default)]
    pub(crate) variants: u64,
}

impl SyncResult {
    pub(super) async fn of(mesh: &Mesh, sync: impl Future<Output = Result<Synced, MeshError>>) -> Result<Self> {
        let passed_before = mesh.passed_through();
        let variants_before = mesh.variants_fetched();
        let synced = sync.await?;
        Ok(Self {
            synced,
            unsent: mesh.take_unsent(),
            passed_through: mesh.passed_through() - passed_before,
            variants: mesh.variants_fetched() - variants_before,
        })
    }
}

impl Operation for SyncWithAll {
    type Response = SyncResult;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<SyncResult> {
        let watcher = backfill_watcher(node, watcher);
        let is_guest = !node.federation.hosts().is_empty();
        if !is_guest {
            check_membership(node)?;
        }
        let mesh = node.mesh().await?;
        SyncResult::of(mesh, mesh.sync(&watcher)).await
    }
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

/// Makes a callback that passes a sync's progress both to `watcher` and to the list of backfills on the operator's page.
pub(super) fn backfill_watcher(node: &Node, watcher: Watcher<'_>) -> impl Fn(mesh::Progress) + Send + Sync {
    let backfill = node.backfills.begin("the members");
    move |progress| {
        let progress = Progress::Mesh(progress);
        backfill.record(&progress);
        watcher(progress);
    }
}
