//! Asks the members how much they hold of each group and year.

use std::sync::Arc;

use anyhow::Result;
use compeer_peering::mesh::{Coverage, KeepingStatus};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    operation::Operation,
    part::{Part, check_mesh_groups},
};
use crate::service::{node::Node, progress::Watcher};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct GetCoverage {
    #[command(flatten)]
    pub(crate) part: Part,
    /// Show instead how many of the articles that held ones refer to are held, as a measure of completeness
    #[arg(long, conflicts_with_all = ["single", "check", "accept_losses"])]
    pub(crate) cited: bool,
    /// Only the years in which some article has a single copy
    #[arg(long)]
    single: bool,
    /// Fail if any article is lost or has too few copies
    #[arg(long)]
    pub(crate) check: bool,
    /// Stop counting as lost what only absent members had, in all groups and years
    #[arg(long, conflicts_with_all = ["groups", "since", "until"])]
    accept_losses: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CoverageReport {
    #[serde(flatten)]
    pub(crate) coverage: Coverage,
    /// This is about the whole federation, whatever part the cells are of.
    #[serde(flatten)]
    pub(crate) keeping: KeepingStatus,
}

impl Operation for GetCoverage {
    type Response = CoverageReport;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<CoverageReport> {
        check_mesh_groups(&self.part.groups)?;
        let scope = self.part.scope()?;
        let mesh = node.mesh().await?;
        let mut coverage = mesh.coverage(&scope).await?;
        if self.single {
            coverage.cells.retain(|cell| cell.single > 0);
        }
        if self.accept_losses {
            block_in_place(|| node.federation.accept_losses())?;
        }
        Ok(CoverageReport { coverage, keeping: block_in_place(|| node.federation.keeping())? })
    }
}
