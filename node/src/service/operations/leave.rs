//! Leaves the federation, or stops fetching from other nodes as their guest.

use std::sync::Arc;

use anyhow::{Result, ensure};
use compeer_protocol::{Edition, Scope};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::operation::Operation;
use crate::service::{node::Node, progress::Watcher, text::counted};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Leave {
    /// Leave even if no member can be reached, to be told, even as a steward, and even with the last copies of articles
    #[arg(long)]
    force: bool,
    /// Only stop following the hosts that this node is a guest of
    #[arg(long, conflicts_with = "force")]
    hosts: bool,
    /// Leave even though this node has pledged, and has the federation's last copies of some articles
    #[arg(long, conflicts_with = "hosts")]
    lose_last_copies: bool,
}

/// What the node has left.
#[derive(Serialize, Deserialize)]
pub(crate) enum Departure {
    Federation { is_told: bool, last_copies: u64, ends_council: bool },
    Hosts { count: u64 },
}

impl Operation for Leave {
    type Response = Departure;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Departure> {
        let has_federation = node.federation.roster().all().next().is_some();
        if has_federation && !self.hosts {
            return self.leave_federation(node).await;
        }
        // A node that is only a guest leaves its hosts even without --hosts.
        let count = node.federation.hosts().len() as u64;
        ensure!(count > 0, if self.hosts { "this node follows no host" } else { "this node is in no federation" });
        block_in_place(|| node.federation.forget_hosts())?;
        Ok(Departure::Hosts { count })
    }
}

impl Leave {
    async fn leave_federation(&self, node: &Node) -> Result<Departure> {
        let mesh = node.mesh().await?;
        let council = node.federation.roster().council().clone();
        ensure!(
            !council.has_key(node.federation.identity().id()) || council.seats().len() == 1 || self.force,
            "this node is a steward, and its seat would count without ever voting: first have it dismissed with `compeer steward remove`, or add --force"
        );
        let has_pledged = node.federation.pledge().is_some();
        let has_members = node.federation.roster().is_in() && !node.federation.members().is_empty();
        let last_copies = if has_members { mesh.last_copies().await?.len() as u64 } else { 0 };
        ensure!(
            last_copies == 0 || !has_pledged || self.force || self.lose_last_copies,
            "the federation would lose its last copies of {}: run `compeer keep --stop` and go on serving until `compeer coverage` shows them elsewhere, or add --lose-last-copies",
            counted(last_copies, "article")
        );

        let ends_council =
            has_members && council.seats().len() == 1 && council.has_key(node.federation.identity().id());
        let is_told = mesh.leave(self.force).await?;
        if has_pledged {
            block_in_place(|| node.federation.set_pledge(None))?;
        }
        if node.federation.asked().is_nothing() {
            block_in_place(|| node.federation.ask_for(&Scope::of(Edition::Raw)))?;
        }
        Ok(Departure::Federation { is_told, last_copies, ends_council })
    }
}
