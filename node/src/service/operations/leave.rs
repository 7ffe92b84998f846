//! Leaves the federation, or stops fetching from other nodes as their guest.

use std::sync::Arc;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::operation::Operation;
use crate::service::{node::Node, progress::Watcher};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Leave {
    /// Leave even if no member can be reached, to be told
    #[arg(long)]
    force: bool,
    /// Only stop following the hosts that this node is a guest of
    #[arg(long, conflicts_with = "force")]
    hosts: bool,
}

/// What the node has left.
#[derive(Serialize, Deserialize)]
pub(crate) enum Departure {
    Federation { is_told: bool },
    Hosts { count: u64 },
}

impl Operation for Leave {
    type Response = Departure;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Departure> {
        let has_federation = node.federation.roster().all().next().is_some();
        if has_federation && !self.hosts {
            let is_told = node.mesh().await?.leave(self.force).await?;
            return Ok(Departure::Federation { is_told });
        }
        // A node that is only a guest leaves its hosts even without --hosts.
        let count = node.federation.hosts().len() as u64;
        ensure!(count > 0, if self.hosts { "this node follows no host" } else { "this node is in no federation" });
        block_in_place(|| node.federation.forget_hosts())?;
        Ok(Departure::Hosts { count })
    }
}
