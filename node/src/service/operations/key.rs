//! Replaces the node's key with a new one that keeps its place in the federation.

use std::sync::Arc;

use anyhow::{Result, ensure};
use compeer_peering::mesh::TicketState;
use compeer_protocol::mesh::NodeId;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::operation::Operation;
use crate::service::{node::Node, progress::Watcher};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum KeyRequest {
    /// Make a new key, which keeps this node's membership, seat, share and trust; the old one ceases to count
    Replace {
        /// Go on even if no member can be reached, to be told
        #[arg(long)]
        force: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ReplacedKey {
    pub(crate) node: NodeId,
    pub(crate) old: NodeId,
    /// Whether any member has been told. It is `None` if there are no members.
    pub(crate) told: Option<bool>,
    /// How many tickets were open, and lead to the old key.
    pub(crate) ended_tickets: u64,
    /// Whether the node is a steward whose seat the others have yet to move to the new key.
    pub(crate) awaits_seat: bool,
    /// Whether the node goes on serving under the old key until it is restarted.
    pub(crate) serving: bool,
}

impl Operation for KeyRequest {
    type Response = ReplacedKey;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<ReplacedKey> {
        let Self::Replace { force } = self;
        let old = node.federation.identity().id();
        let mesh = node.mesh().await?;
        ensure!(node.home.key()?.id() == old, "the key has been replaced already: restart `compeer serve`");
        let tickets = block_in_place(|| node.federation.tickets())?;
        let ended_tickets = tickets.iter().filter(|ticket| ticket.state == TicketState::Open).count() as u64;

        // The new key is on the disk before anybody hears of it, so a crash leaves this command only to be repeated.
        let new = block_in_place(|| node.home.next_key())?.id();
        let has_members = node.federation.members().iter().any(|&member| member != new);
        let is_told = mesh.hand_over(new, force).await?;
        block_in_place(|| node.home.take_next_key())?;
        let awaits_seat = node.federation.roster().council().has_key(old);
        let told = if has_members { Some(is_told) } else { None };
        Ok(ReplacedKey { node: new, old, told, ended_tickets, awaits_seat, serving: node.is_serving() })
    }
}
