//! Sums up how safely the federation keeps its archive, from what this node remembers. It asks nobody.

use std::{collections::BTreeMap, sync::atomic::Ordering};

use compeer_protocol::{
    keeping::{KeepingRules, Pledge},
    mesh::NodeId,
};
use serde::{Deserialize, Serialize};

use super::{atlas::Atlas, census::Presence, gaps::Gap, holders::Skipped, shared::Knowledge};
use crate::mesh::{error::Result, keeping::room};

/// How safely the federation keeps its archive. The numbers of articles are estimates.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeepingStatus {
    /// The number of copies and the grace period.
    #[serde(flatten)]
    pub rules: KeepingRules,
    /// The articles that the federation is known to have had.
    pub articles: u64,
    /// The articles that can be reached, but have too few copies.
    pub at_risk: u64,
    /// The articles that no member in reach has.
    pub lost: u64,
    /// Where those articles were.
    pub gaps: Vec<Gap>,
    /// How many more bytes must be pledged, for every copy to have a place.
    pub room_needed: u64,
    /// How many more members must pledge, for every copy to be at another.
    pub members_needed: u64,
    /// What this node has pledged.
    pub pledge: Option<Pledge>,
    /// The size of this node's data directory, if it has pledged.
    pub used_bytes: Option<u64>,
    /// About how much of this node's share has still to be fetched.
    pub lacking_bytes: u64,
    /// Whether there is no room to fetch any more of the share, for example because other articles cannot be shed yet.
    pub out_of_room: bool,
    /// The most disk that reading through may take at this node.
    pub cache_bytes: u64,
    /// About how much of that holds the numbers of outlines that have been dropped.
    pub spent_cache_bytes: u64,
    /// Every member, and this node.
    pub members: Vec<KeeperStatus>,
}

/// What one node does for the archive.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeeperStatus {
    /// The node's key.
    pub node: NodeId,
    /// What the node has pledged.
    pub pledge: Option<Pledge>,
    /// Whether the node's copies can be counted on.
    pub presence: Presence,
    /// About how many articles the node has last said that it holds. It is `None` if the node has never answered.
    pub articles: Option<u64>,
}

/// What the members in reach hold of one shard.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ShardStatus {
    /// How many articles the largest holding has. A cross-post counts only in the shard of its first group.
    pub articles: u64,
    /// About how much disk that holding takes.
    pub bytes: u64,
    /// The nodes that have about as much.
    pub holders: Vec<NodeId>,
}

impl Knowledge {
    pub(crate) fn shards(&self) -> Result<Vec<ShardStatus>> {
        let mut shards = Vec::new();
        for holders in self.atlas()?.shards.values() {
            let Some(largest) = holders.here().max_by_key(|holder| holder.count()) else { continue };
            let whole = holders.here().filter(|holder| holder.has_nearly(largest.count()));
            let holders = whole.map(|holder| holder.node).collect();
            shards.push(ShardStatus { articles: largest.holding.firsts, bytes: largest.holding.cost(), holders });
        }
        Ok(shards)
    }

    pub(crate) fn status(&self) -> Result<KeepingStatus> {
        self.review()?;
        let atlas = self.atlas()?;
        let deal = self.deal();
        let rules = self.members.rules();
        let mut articles = 0;
        let mut at_risk = 0;
        for holders in atlas.shards.values() {
            articles += holders.without_doubles(holders.known());
            at_risk +=
                holders.without_doubles(holders.in_copies(1).saturating_sub(holders.in_copies(rules.copies.into())));
        }
        let mut lacking_bytes = 0;
        for (&shard, share) in deal.own.iter().filter(|(_, share)| share.is_whole) {
            let holders = atlas.holders(shard);
            let reachable = holders.in_copies(1).max(1);
            let lacking = reachable.saturating_sub(holders.of(atlas.own).map_or(0, |own| own.count()));
            lacking_bytes += (u128::from(share.bytes) * u128::from(lacking) / u128::from(reachable)) as u64;
        }
        let gaps =
            self.gaps(atlas.shards.iter().map(|(&shard, holders)| (shard, holders)), &Skipped::new(), &atlas.granted);
        let pledge = self.members.pledge().as_deref().cloned();
        Ok(KeepingStatus {
            rules,
            articles,
            at_risk,
            lost: gaps.iter().map(|gap| gap.articles).sum(),
            gaps,
            room_needed: room::pledge_for(deal.unplaced_bytes),
            members_needed: deal.members_needed,
            used_bytes: pledge.as_ref().map(|_| self.site.store().used_bytes()),
            pledge,
            lacking_bytes,
            out_of_room: lacking_bytes > 0 && self.is_out_of_room.load(Ordering::Relaxed),
            cache_bytes: self.cache_bytes(),
            spent_cache_bytes: room::of_dropped_outlines(self.site.store()),
            members: keeper_statuses(&atlas),
        })
    }
}

fn keeper_statuses(atlas: &Atlas) -> Vec<KeeperStatus> {
    let mut held = BTreeMap::<NodeId, u64>::new();
    for holder in atlas.shards.values().flat_map(|holders| &holders.0).filter(|holder| !holder.has_vanished) {
        *held.entry(holder.node).or_default() += holder.holding.firsts;
    }
    let mut statuses = Vec::new();
    for (&node, standing) in &atlas.members {
        let articles = standing.room.map(|_| held.get(&node).copied().unwrap_or(0));
        statuses.push(KeeperStatus { node, pledge: standing.pledge.clone(), presence: standing.presence, articles });
    }
    statuses
}
