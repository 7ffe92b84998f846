//! Asks the members how much they hold of each group and year.

use std::sync::Arc;

use anyhow::Result;
use compeer_peering::mesh::Coverage;
use serde::{Deserialize, Serialize};

use super::{
    operation::Operation,
    part::{Part, check_mesh_groups},
};
use crate::service::{node::Node, progress::Watcher};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct GetCoverage {
    #[command(flatten)]
    part: Part,
    /// Only the years in which some article has a single copy
    #[arg(long)]
    single: bool,
}

impl Operation for GetCoverage {
    type Response = Coverage;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Coverage> {
        check_mesh_groups(&self.part.groups)?;
        let mut coverage = node.mesh().await?.coverage(&self.part.scope()?).await?;
        if self.single {
            coverage.cells.retain(|cell| cell.single > 0);
        }
        Ok(coverage)
    }
}
