//! Shows, makes, changes or withdraws this node's pledge of disk space.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use compeer_peering::mesh::KeepingStatus;
use compeer_protocol::{Edition, Scope, Wildmat, keeping::Pledge};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{operation::Operation, part::check_mesh_groups, telling::tell_members};
use crate::service::{node::Node, progress::Watcher};

/// Below this, the files that every node has would take most of the pledge.
const LEAST_SPACE: ByteSize = ByteSize::mb(4);

/// A change to the pledge. A flag that is not given keeps its earlier value.
#[derive(Default, clap::Args, Serialize, Deserialize)]
pub(crate) struct Keep {
    /// The most that the whole data directory may take, such as "200 GB"
    #[arg(long, value_name = "SIZE")]
    pub(super) space: Option<ByteSize>,
    /// Be assigned only these groups, such as 'comp.*,!comp.os.*'
    #[arg(long, value_name = "W")]
    pub(super) groups: Option<Wildmat>,
    /// A name that members share if they could fail together, as in one house; "" for none
    #[arg(long, value_name = "NAME")]
    pub(super) zone: Option<String>,
    /// Withdraw the pledge; the articles stay, and others copy this node's share
    #[arg(long, conflicts_with_all = ["space", "groups", "zone"])]
    pub(super) stop: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PledgeStatus {
    #[serde(flatten)]
    pub(crate) keeping: KeepingStatus,
    /// What this node holds by choice, besides its share.
    pub(crate) wants: Scope,
    pub(crate) serving: bool,
}

impl Keep {
    /// Gives the pledge as it is to be, after checking it.
    pub(super) fn pledge(&self, old: Option<Pledge>) -> Result<Pledge> {
        let space = self.space.map(|space| space.as_u64()).or(old.as_ref().map(|old| old.space));
        let space = space.context("this node has pledged nothing yet: give --space")?;
        ensure!(
            (LEAST_SPACE.as_u64()..=Pledge::MAX_SPACE).contains(&space),
            "--space must be from \"4 MB\" to \"1 PB\", with its unit, as in --space \"200 GB\""
        );
        let (old_groups, old_zone) = old.map(|old| (old.groups, old.zone)).unwrap_or_default();
        let groups = self.groups.clone().unwrap_or(old_groups);
        check_mesh_groups(&groups)?;
        let zone = self.zone.clone().or(old_zone).filter(|zone| !zone.is_empty());
        let pledge = Pledge { space, groups, zone };
        ensure!(pledge.is_valid(), "--zone may have up to {} bytes", Pledge::MAX_ZONE_BYTES);
        Ok(pledge)
    }

    /// Gives whether anything was asked to change.
    fn apply(&self, node: &Node) -> Result<bool> {
        let federation = &node.federation;
        let old = federation.pledge();
        if self.stop {
            ensure!(old.is_some(), "this node has pledged nothing");
            federation.set_pledge(None)?;
            return Ok(true);
        }
        if self.space.is_none() && self.groups.is_none() && self.zone.is_none() {
            return Ok(false);
        }
        let wants_everything_by_default = old.is_none() && federation.asked() == Scope::of(Edition::Raw);
        federation.set_pledge(Some(self.pledge(old)?))?;
        if wants_everything_by_default {
            federation.ask_for(&Scope::nothing())?;
        }
        node.index_if_pledged();
        Ok(true)
    }
}

impl Operation for Keep {
    type Response = PledgeStatus;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<PledgeStatus> {
        if block_in_place(|| self.apply(node))? {
            tell_members(node).await?;
        }
        let keeping = block_in_place(|| node.federation.keeping())?;
        Ok(PledgeStatus { keeping, wants: node.federation.wanted(), serving: node.is_serving() })
    }
}
