//! The atlas: for each shard, the nodes that hold it, as this node knows them at one moment.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Bound,
    time::Duration,
};

use compeer_protocol::{
    Scope,
    keeping::{Band, Holding, Inventory, Pledge, Shard},
    mesh::NodeId,
};

use super::{
    catalogue::Catalogue,
    census::{Presence, Record, Settlement},
    holders::{Holder, Holders},
};
use crate::mesh::membership::members::Members;

/// What the roster and the census together say of one member, or of this node.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct MemberState {
    pub(crate) place: NodeId,
    pub(crate) presence: Presence,
    pub(crate) wanted: Scope,
    pub(crate) pledge: Option<Pledge>,
    /// The articles that the member may be assigned.
    pub(crate) keepable: Scope,
    /// The room that the member has stated, if it has answered.
    pub(crate) room: Option<u64>,
}

pub(crate) struct Atlas {
    pub(crate) own: NodeId,
    /// What this node may have, and so all that it is told of.
    pub(crate) granted: Scope,
    pub(crate) members: BTreeMap<NodeId, MemberState>,
    pub(crate) shards: BTreeMap<Shard, Holders>,
    /// The members that may hold anything, since they have never answered and have not been given up on.
    pub(crate) unheard: Vec<NodeId>,
}

/// Reads from the roster what each member wants and pledges. All count as being here so far.
pub(super) fn member_states(members: &Members) -> BTreeMap<NodeId, MemberState> {
    let member_state = |place, wanted, pledge, keepable| MemberState {
        place,
        presence: Presence::Here,
        wanted,
        pledge,
        keepable,
        room: None,
    };
    let own = member_state(
        members.own_chain().place(),
        members.wanted(),
        members.pledge().as_deref().cloned(),
        members.keepable(),
    );
    let mut member_states = BTreeMap::from([(members.own_id(), own)]);
    let current = members.current();
    let roster = members.roster();
    for node in current {
        let Some(chain) = roster.chain_of(node) else { continue };
        let wanted = roster.profile(node).map_or_else(Scope::nothing, |profile| profile.wanted.clone());
        let pledge = roster.pledge(node).cloned();
        let keepable = pledge.as_ref().map_or_else(Scope::nothing, |pledge| chain.scope().in_groups(&pledge.groups));
        member_states.insert(node, member_state(chain.place(), wanted, pledge, keepable));
    }
    member_states
}

impl Atlas {
    pub(super) fn new(own: NodeId, granted: Scope, members: BTreeMap<NodeId, MemberState>) -> Self {
        Self { own, granted, members, shards: BTreeMap::new(), unheard: Vec::new() }
    }

    pub(super) fn add_own(&mut self, inventory: &Inventory, catalogue: &Catalogue) {
        self.add_inventory(self.own, inventory, &Record::default(), catalogue);
    }

    pub(super) fn add_members(&mut self, records: &BTreeMap<NodeId, Record>, grace: Duration, catalogue: &Catalogue) {
        for (&node, member) in self.members.iter_mut().filter(|(node, _)| **node != self.own) {
            let record = records.get(&node);
            member.presence = record.map_or(Presence::Here, |record| record.presence(grace));
            let is_unheard = record.is_none_or(|record| record.inventory.is_none() && !record.is_dial_only);
            if is_unheard && member.presence != Presence::Gone {
                self.unheard.push(node);
            }
        }
        for (&node, record) in records {
            if let Some(inventory) = &record.inventory {
                self.add_inventory(node, inventory, record, catalogue);
            }
            for (&shard, holding) in &record.vanished {
                let holder = Holder { has_vanished: true, ..absent_holder(node, holding) };
                self.shards.entry(shard).or_default().0.push(holder);
            }
        }
    }

    fn add_inventory(&mut self, node: NodeId, inventory: &Inventory, record: &Record, catalogue: &Catalogue) {
        let mut member = self.members.get_mut(&node);
        if let Some(member) = &mut member {
            member.room = Some(inventory.head.room);
        }
        for (&shard, holding) in &inventory.holdings {
            let mut holder = Holder { is_covered: record.covered.contains(&shard), ..absent_holder(node, holding) };
            if let Some(member) = &member {
                let has_whole = |scope| !inventory.head.is_narrowed && catalogue.covers(scope, shard, &self.granted);
                holder.presence = member.presence;
                holder.is_covered &= !holder.is_here();
                holder.wants_whole = !member.wanted.is_nothing() && has_whole(&member.wanted);
                holder.keeps_whole = holder.wants_whole || (holding.is_assigned && has_whole(&member.keepable));
                holder.is_full = inventory.head.is_full;
                holder.is_old = record.is_old;
            }
            self.shards.entry(shard).or_default().0.push(holder);
        }
    }

    pub(crate) fn holders(&self, shard: Shard) -> &Holders {
        static NOBODY: Holders = Holders(Vec::new());
        self.shards.get(&shard).unwrap_or(&NOBODY)
    }

    /// The shards of one band, oldest first.
    pub(crate) fn in_band(&self, band: Band) -> Vec<(Shard, &Holders)> {
        let mut shards = Vec::new();
        let mut later = self.shards.keys().next();
        while let Some(&Shard { year, .. }) = later {
            let shard = Shard { year, band };
            shards.extend(self.shards.get(&shard).map(|holders| (shard, holders)));
            later = self
                .shards
                .range((Bound::Excluded(*Shard::all_in(year).end()), Bound::Unbounded))
                .next()
                .map(|(next, _)| next);
        }
        shards
    }

    pub(crate) fn has_pledges(&self) -> bool {
        self.members.values().any(|member| member.pledge.is_some())
    }

    /// The members that run a release which answers no questions.
    pub(crate) fn old_members(&self) -> BTreeSet<NodeId> {
        self.shards.values().flat_map(Holders::here).filter(|holder| holder.is_old).map(|holder| holder.node).collect()
    }

    /// The absent holdings that are not yet settled, and for which `is_settled` holds.
    pub(super) fn settlements(&self, is_settled: impl Fn(&Holders, &Holder) -> bool) -> Vec<Settlement> {
        let mut settlements = Vec::new();
        for (&shard, holders) in &self.shards {
            for holder in holders.0.iter().filter(|holder| !holder.is_here()) {
                let is_due =
                    if holder.is_covered { holder.presence == Presence::Gone } else { is_settled(holders, holder) };
                if is_due {
                    let &Holder { node, presence, has_vanished, .. } = holder;
                    settlements.push(Settlement { node, shard, presence, has_vanished });
                }
            }
        }
        settlements
    }
}

fn absent_holder(node: NodeId, holding: &Holding) -> Holder {
    Holder {
        node,
        holding: holding.clone(),
        presence: Presence::Gone,
        has_vanished: false,
        is_covered: false,
        wants_whole: false,
        keeps_whole: false,
        is_full: false,
        is_old: false,
    }
}
