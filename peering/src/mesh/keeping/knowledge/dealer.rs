//! Deals the shards out to the members, from the atlas. A member that does not take what it is dealt is passed over.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{
    Scope,
    keeping::{Assignment, Demand, Keeper, Pledge, Portion, Shard, place},
    mesh::NodeId,
};
use tokio::time::Instant;

use super::{
    atlas::Atlas,
    catalogue::Catalogue,
    census::Presence,
    holders::{Holder, Holders},
};

/// The nodes that are to hold one shard.
#[derive(Debug, Default)]
pub(crate) struct Keepers {
    /// These are to hold all of the shard, because they want it or are assigned it.
    pub(crate) whole: Vec<NodeId>,
    /// These are to hold those of its articles that they may.
    pub(crate) partial: Vec<NodeId>,
}

/// What this node is assigned of one shard.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Share {
    pub(crate) is_whole: bool,
    pub(crate) bytes: u64,
}

/// Who is to hold what.
#[derive(Debug, Default)]
pub(crate) struct Deal {
    pub(crate) keepers: BTreeMap<Shard, Keepers>,
    pub(crate) own: BTreeMap<Shard, Share>,
    /// The bytes of the copies for which nobody has room.
    pub(crate) unplaced_bytes: u64,
    /// How many more members it takes, before each copy can be at another.
    pub(crate) members_needed: u64,
}

/// Everything that a deal depends on.
#[derive(PartialEq)]
struct Facts {
    keepers: Vec<Keeper>,
    /// What each keeper may be assigned.
    scopes: Vec<Scope>,
    demands: Vec<Demand>,
    copies: usize,
    passed_over: BTreeSet<(NodeId, Shard)>,
    /// The catalogue matters only if some keeper is limited.
    catalogue_version: Option<u64>,
}

/// The shards that a member has been dealt and does not hold, and since when it has got none of them.
struct Arrears {
    shards: BTreeSet<Shard>,
    since: Instant,
}

#[derive(Default)]
pub(super) struct Dealer {
    latest: Option<(Facts, Arc<Deal>)>,
    arrears: BTreeMap<NodeId, Arrears>,
    passed_over: BTreeSet<(NodeId, Shard)>,
}

/// Whether a holder's copy is planned with: it answers, or may yet come back.
fn is_counted(holder: &Holder) -> bool {
    matches!(holder.presence, Presence::Here | Presence::Away)
}

fn largest_count(holders: &Holders) -> u64 {
    holders.here().map(Holder::count).max().unwrap_or(0)
}

/// Whether a node is one of a shard's copies because it wants the shard. An old release cannot prove its copy.
fn holds_by_choice(holder: &Holder, count: u64) -> bool {
    let is_level = holder.count() >= count || (!holder.is_full && holder.has_nearly(count));
    holder.wants_whole && is_counted(holder) && !holder.is_old && is_level
}

impl Dealer {
    /// `room_of` gives the room that a pledge has, for a member that has not stated its room yet.
    pub(super) fn deal(
        &mut self,
        atlas: &Atlas,
        (catalogue, catalogue_version): (&Catalogue, u64),
        copies: usize,
        room_of: impl Fn(&Pledge) -> u64,
    ) -> Arc<Deal> {
        let (keepers, scopes) = keepers_of(atlas, room_of);
        let is_any_limited = keepers.iter().any(|keeper| keeper.is_limited && keeper.room > 0);
        let facts = Facts {
            demands: demands_of(atlas, &keepers),
            keepers,
            scopes,
            copies,
            passed_over: self.passed_over.clone(),
            catalogue_version: is_any_limited.then_some(catalogue_version),
        };
        match &self.latest {
            Some((old, deal)) if *old == facts => deal.clone(),
            _ => {
                let deal = Arc::new(facts.deal(atlas, catalogue));
                self.latest = Some((facts, deal.clone()));
                deal
            }
        }
    }

    /// Passes over each member that has got none of the shards that it lacks for `patience`, until it has them after
    /// all. Gives when to look again, if any member is behind.
    pub(super) fn watch_arrears(&mut self, atlas: &Atlas, deal: &Deal, patience: Duration) -> Option<Instant> {
        let holds = |node, shard| {
            let holders = atlas.holders(shard);
            holders.of(node).is_some_and(|holder| holder.has_nearly(largest_count(holders)))
        };
        self.passed_over.retain(|&(node, shard)| atlas.members.contains_key(&node) && !holds(node, shard));
        let mut lacking = BTreeMap::<NodeId, BTreeSet<Shard>>::new();
        for (&shard, keepers) in deal.keepers.iter().filter(|(shard, _)| largest_count(atlas.holders(**shard)) > 0) {
            for &node in keepers.whole.iter().filter(|&&node| node != atlas.own && !holds(node, shard)) {
                lacking.entry(node).or_default().insert(shard);
            }
        }
        let mut earlier = std::mem::take(&mut self.arrears);
        for (node, shards) in lacking {
            let without_progress = earlier.remove(&node).filter(|arrears| arrears.shards.is_subset(&shards));
            let since = without_progress.map_or_else(Instant::now, |arrears| arrears.since);
            if since.elapsed() >= patience {
                self.passed_over.extend(shards.into_iter().map(|shard| (node, shard)));
            } else {
                self.arrears.insert(node, Arrears { shards, since });
            }
        }
        self.arrears.values().map(|arrears| arrears.since + patience).min()
    }
}

/// Lists the nodes that can be planned with, in the order of their keys, each with what it may be assigned.
fn keepers_of(atlas: &Atlas, room_of: impl Fn(&Pledge) -> u64) -> (Vec<Keeper>, Vec<Scope>) {
    let mut zones = BTreeMap::new();
    let mut keepers = Vec::new();
    let mut scopes = Vec::new();
    for (&node, standing) in &atlas.members {
        let has_a_part = standing.pledge.is_some() || !standing.wanted.is_nothing();
        if !has_a_part || !matches!(standing.presence, Presence::Here | Presence::Away) {
            continue;
        }
        let pledge = standing.pledge.as_ref();
        let own_zone = keepers.len();
        keepers.push(Keeper {
            node,
            place: standing.place,
            weight: pledge.map_or(0, |pledge| pledge.space),
            room: pledge.map_or(0, |pledge| standing.room.unwrap_or_else(|| room_of(pledge)).min(pledge.space)),
            zone: pledge
                .and_then(|pledge| pledge.zone.as_ref())
                .map_or(own_zone, |name| *zones.entry(name).or_insert(own_zone)),
            is_limited: !standing.keepable.covers(&atlas.granted),
        });
        scopes.push(standing.keepable.clone());
    }
    (keepers, scopes)
}

/// A shard that only uncounted members claim has no size, so that a false claim takes nobody's room.
fn demands_of(atlas: &Atlas, keepers: &[Keeper]) -> Vec<Demand> {
    let position_of = |holder: &Holder| keepers.binary_search_by_key(&holder.node, |keeper| keeper.node).ok();
    let demand = |(&shard, holders): (&Shard, &Holders)| {
        let counted = holders.0.iter().filter(|holder| is_counted(holder));
        let (count, bytes) = match counted.max_by_key(|holder| (holder.count(), holder.holding.bytes)) {
            // Members with different groups of the shard have more together than the largest has alone.
            Some(largest) => {
                let count = holders.in_copies(1).max(largest.count());
                let bytes = u128::from(largest.holding.cost()) * u128::from(count) / u128::from(largest.count());
                (count, bytes.min(Pledge::MAX_SPACE.into()) as u64)
            }
            None => (0, 0),
        };
        let mut wanted_by: Vec<_> =
            holders.0.iter().filter(|holder| holds_by_choice(holder, count)).filter_map(position_of).collect();
        wanted_by.sort_unstable();
        Demand::new(shard, bytes, wanted_by)
    };
    atlas.shards.iter().map(demand).collect()
}

impl Facts {
    fn deal(&self, atlas: &Atlas, catalogue: &Catalogue) -> Deal {
        let portion = |position: usize, demand: &Demand| {
            let Keeper { node, is_limited, .. } = self.keepers[position];
            let scope = &self.scopes[position];
            if self.passed_over.contains(&(node, demand.shard)) {
                return Portion::Nothing;
            }
            if !is_limited || catalogue.covers(scope, demand.shard, &atlas.granted) {
                return Portion::Whole;
            }
            match (demand.bytes as f64 * catalogue.share_within(scope, demand.shard)).ceil() as u64 {
                0 => Portion::Nothing,
                bytes => Portion::Part(bytes),
            }
        };
        let mut deal = Deal::default();
        for (demand, assignment) in self.demands.iter().zip(place(&self.keepers, &self.demands, self.copies, portion)) {
            self.add(&mut deal, atlas.own, demand, assignment);
        }
        deal
    }

    fn add(&self, deal: &mut Deal, own: NodeId, demand: &Demand, Assignment { whole, parts }: Assignment) {
        let node_at = |position: usize| self.keepers[position].node;
        if whole[demand.wanted_by.len()..].iter().any(|&position| node_at(position) == own) {
            deal.own.insert(demand.shard, Share { is_whole: true, bytes: demand.bytes });
        } else if let Some(&(_, bytes)) = parts.iter().find(|&&(position, _)| node_at(position) == own) {
            deal.own.insert(demand.shard, Share { is_whole: false, bytes });
        }
        let lacking_copies = self.copies.saturating_sub(whole.len());
        let in_parts = parts.iter().map(|&(_, bytes)| bytes).sum();
        let unplaced = (demand.bytes * lacking_copies as u64).saturating_sub(in_parts);
        deal.unplaced_bytes = deal.unplaced_bytes.saturating_add(unplaced);
        if unplaced > 0 {
            let pledged = self.keepers.iter().filter(|keeper| keeper.weight > 0).count();
            let unpledged_wanters =
                demand.wanted_by.iter().filter(|&&position| self.keepers[position].weight == 0).count();
            deal.members_needed =
                deal.members_needed.max(self.copies.saturating_sub(pledged + unpledged_wanters) as u64);
        }
        let partial = parts.into_iter().map(|(position, _)| node_at(position)).collect();
        deal.keepers.insert(demand.shard, Keepers { whole: whole.into_iter().map(node_at).collect(), partial });
    }
}
