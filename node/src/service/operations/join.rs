//! Joins a federation with a ticket, or only finds out how much that would fetch.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use compeer_peering::mesh::Progress;
use compeer_protocol::{Edition, Scope, keeping::Pledge, mesh::Ticket};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::Notify,
    task::{block_in_place, spawn_blocking},
};

use super::{
    import::Seal,
    keep::Keep,
    operation::{BlockingOperation, Operation},
    part::{Part, check_mesh_groups},
    sync::{SyncResult, backfill_watcher},
};
use crate::service::{node::Node, progress::Watcher};

#[derive(Clone, clap::Args, Serialize, Deserialize)]
pub(crate) struct Join {
    /// From `compeer invite` on a member
    pub(crate) ticket: String,
    #[command(flatten)]
    pub(crate) part: Part,
    /// Only show the size against free space; the ticket stays good
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Keep a share of the archive in this much disk, such as "200 GB", and read the rest through
    #[arg(long, value_name = "SIZE")]
    pub(crate) space: Option<ByteSize>,
    /// With --space: a name that members share if they could fail together
    #[arg(long, value_name = "NAME", requires = "space")]
    pub(crate) zone: Option<String>,
}

impl Join {
    fn ticket_and_scope(&self, node: &Node) -> Result<(Ticket, Scope)> {
        check_mesh_groups(&self.part.groups)?;
        let scope = self.part.scope()?;
        let has_pledge = self.space.is_some() || node.federation.pledge().is_some();
        let ticket: Ticket = self.ticket.parse()?;
        let wants_only_share = has_pledge && ticket.secret.is_some() && scope == Scope::of(Edition::Raw);
        Ok((ticket, if wants_only_share { Scope::nothing() } else { scope }))
    }

    fn pledge(&self, node: &Node, ticket: &Ticket) -> Result<Option<Pledge>> {
        if self.space.is_none() {
            return Ok(node.federation.pledge());
        }
        ensure!(
            ticket.secret.is_some(),
            "that ticket is for guests, who keep no share: leave out --space, or ask for a member's ticket"
        );
        Keep { space: self.space, zone: self.zone.clone(), ..Keep::default() }
            .pledge(node.federation.pledge())
            .map(Some)
    }
}

impl Operation for Join {
    type Response = SyncResult;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<SyncResult> {
        let show = backfill_watcher(node, watcher);
        let all_fetched = Notify::new();
        let has_begun = AtomicBool::new(false);
        let watcher = |progress| {
            has_begun.store(true, Ordering::Relaxed);
            if matches!(progress, Progress::Sent(_)) {
                all_fetched.notify_one();
            }
            show(progress);
        };
        let (ticket, wanted) = self.ticket_and_scope(node)?;
        let mesh = node.mesh().await?;
        if self.space.is_some() {
            let pledge = self.pledge(node, &ticket)?;
            block_in_place(|| node.federation.set_pledge(pledge))?;
            node.index_if_pledged();
        }
        let joining = async {
            let result = SyncResult::of(mesh, mesh.join(&ticket, &wanted, &watcher)).await?;
            // A guest sends nothing, so its watcher never hears that fetching has ended.
            all_fetched.notify_one();
            Ok(result)
        };
        let mut outcome = tokio::try_join!(joining, seal_when(&all_fetched, node.clone()));
        if has_begun.load(Ordering::Relaxed) {
            outcome = outcome.context("the join broke off (what it fetched is kept, so run it again for the rest)");
        }
        let (result, ()) = outcome?;
        // This sees to the differing texts, which are fetched last.
        block_in_place(|| Seal.run(node))?;
        Ok(result)
    }
}

/// A join ends with several round trips to each member, so sealing need not wait for the end.
async fn seal_when(all_fetched: &Notify, node: Arc<Node>) -> Result<()> {
    all_fetched.notified().await;
    spawn_blocking(move || Seal.run(&node)).await?
}

/// A request to size up a join, which does not use up its ticket.
#[derive(Serialize, Deserialize)]
pub(crate) struct PreviewJoin(pub(crate) Join);

/// The size of a backfill, and the free space on the disk.
#[derive(Serialize, Deserialize)]
pub(crate) struct Estimate {
    pub(crate) articles: u64,
    pub(crate) bytes: u64,
    pub(crate) free_bytes: u64,
}

/// What can be known of a join before the articles are compared.
#[derive(Serialize, Deserialize)]
pub(crate) struct JoinPreview {
    /// The size of all that one other node holds in the chosen groups and dates.
    #[serde(flatten)]
    pub(crate) estimate: Estimate,
    /// How many articles this node holds in those groups and dates. They need not be the other node's.
    pub(crate) held: u64,
    /// Whether the ticket is for guests. A guest fetches from that one node, and from no further members.
    pub(crate) guest: bool,
    /// The space within which this node will stay, if it pledges.
    pub(crate) space: Option<u64>,
}

impl Operation for PreviewJoin {
    type Response = JoinPreview;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<JoinPreview> {
        let (ticket, wanted) = self.0.ticket_and_scope(node)?;
        let space = self.0.pledge(node, &ticket)?.map(|pledge| pledge.space);
        let wanted = if wanted.is_nothing() { Scope::of(Edition::Raw) } else { wanted };
        let theirs = node.mesh().await?.preview(&ticket, wanted.clone()).await?;
        let ours = block_in_place(|| node.store().view(wanted).size())?;
        let free_bytes = node.store().free_bytes()?;
        let estimate = Estimate { articles: theirs.articles, bytes: theirs.bytes, free_bytes };
        Ok(JoinPreview { estimate, held: ours.articles, guest: ticket.secret.is_none(), space })
    }
}
