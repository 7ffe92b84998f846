//! Checks the archive, repairs damaged articles, and rebuilds the index.

use std::sync::Arc;

use anyhow::Result;
use compeer_store::{Damaged, Findings};
use serde::{Deserialize, Serialize};

use super::{
    absolute_path::AbsolutePath,
    operation::{BlockingOperation, Operation, run_with_progress},
};
use crate::service::{node::Node, progress::Watcher};

/// A request to read every byte of the archive, and withhold the articles that are damaged.
#[derive(Serialize, Deserialize)]
pub(crate) struct Verify;

impl Operation for Verify {
    type Response = Findings;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Findings> {
        run_with_progress(node, watcher, |node, advance| Ok(node.site.verify(advance)?)).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListDamaged;

impl BlockingOperation for ListDamaged {
    type Response = Vec<Damaged>;

    fn run(self, node: &Node) -> Result<Vec<Damaged>> {
        Ok(node.store().damaged()?)
    }
}

/// A request to take sound copies of the damaged articles from a backup, or from another data directory.
#[derive(Serialize, Deserialize)]
pub(crate) struct RepairFromFolder(pub(crate) AbsolutePath);

impl BlockingOperation for RepairFromFolder {
    type Response = ();

    fn run(self, node: &Node) -> Result<()> {
        Ok(node.site.repair_from(self.0.path())?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RepairFromMembers;

impl Operation for RepairFromMembers {
    /// The response says, for each member that could not be reached, why not.
    type Response = Vec<String>;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Vec<String>> {
        // The mesh is not started when there is nothing to ask for, or nobody to ask.
        if node.store().totals().damaged == 0 || node.federation.members().is_empty() {
            return Ok(Vec::new());
        }
        Ok(node.mesh().await?.repair().await?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reindex;

impl BlockingOperation for Reindex {
    type Response = ();

    fn run(self, node: &Node) -> Result<()> {
        Ok(node.site.reindex()?)
    }
}
