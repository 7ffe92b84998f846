//! Draws up this node's own inventory, for itself and for each member that asks.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use compeer_protocol::{
    Edition, Scope,
    keeping::{Fingerprint, GroupYear, Holding, Inventory, InventoryUpdate, Shard, Year},
    pyramid::Tally,
};
use compeer_store::{Mark, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    base::signal::Signal,
    mesh::{error::Result, membership::members::Members},
};

const MEMO: &str = "proven";

/// What this node has decided, as far as that goes into its inventory.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Stance {
    /// The shards that are assigned to this node whole.
    pub(crate) assigned: BTreeSet<Shard>,
    pub(crate) room: u64,
    pub(crate) is_full: bool,
}

/// What has stayed of a shard that is not assigned here, after its keepers proved that they have the rest.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Remainder {
    pub(crate) tally: Tally,
    /// The articles that had come by this mark need not be proven again.
    pub(crate) proven_until: Mark,
    /// Whether only cross-posts have stayed, for the sake of their other groups. Nobody is then told of the shard.
    pub(crate) is_handed_over: bool,
    /// How many of the shard's articles were out of reach at the time of the proof.
    pub(crate) missing: u64,
}

/// This node's holdings at one moment.
pub(crate) struct Snapshot {
    /// The store's mark and epoch, and the counts of changes to the stance and the members, when it was taken.
    basis: (Mark, u64, u64, u64),
    pub(crate) head: InventoryUpdate,
    /// The holdings that members are told of. None names its groups.
    pub(crate) listed: BTreeMap<Shard, Holding>,
    pub(crate) handed_over: BTreeSet<Shard>,
    /// Whether this node wants only some groups, so that what it is not assigned may be just a part of a shard.
    names_groups: bool,
}

pub(crate) struct OwnInventory {
    store: Arc<Store>,
    members: Arc<Members>,
    stance: Mutex<Stance>,
    remainders: Mutex<BTreeMap<Shard, Remainder>>,
    snapshot: Mutex<Option<Arc<Snapshot>>>,
    pub(crate) changed: Signal,
}

impl OwnInventory {
    pub(crate) fn open(store: Arc<Store>, members: Arc<Members>) -> Result<Self> {
        let remainders = Mutex::new(store.memo(MEMO)?.unwrap_or_default());
        Ok(Self {
            store,
            members,
            stance: Mutex::default(),
            remainders,
            snapshot: Mutex::default(),
            changed: Signal::default(),
        })
    }

    pub(crate) fn take_stance(&self, stance: Stance) {
        let mut current = self.stance.lock();
        if *current != stance {
            *current = stance;
            self.changed.raise();
        }
    }

    pub(crate) fn remainder(&self, shard: Shard) -> Option<Remainder> {
        self.remainders.lock().get(&shard).copied()
    }

    pub(crate) fn set_remainder(&self, shard: Shard, remainder: Remainder) {
        self.remainders.lock().insert(shard, remainder);
        self.changed.raise();
    }

    /// Forgets what has been proven of the shards for which `is_void` holds.
    pub(crate) fn forget_remainders(&self, is_void: impl Fn(Shard, &Remainder) -> bool) {
        let forgotten = self.remainders.lock().extract_if(.., |&shard, remainder| is_void(shard, remainder)).count();
        if forgotten > 0 {
            self.changed.raise();
        }
    }

    pub(crate) fn save_remainders(&self) -> Result<()> {
        let remainders = self.remainders.lock().clone();
        Ok(self.store.set_memo(MEMO, Some(&remainders))?)
    }

    pub(crate) fn snapshot(&self) -> Result<Arc<Snapshot>> {
        let mut latest = self.snapshot.lock();
        let basis = (self.store.last_mark(), self.store.epoch(), self.changed.times_raised(), self.members.version());
        match &*latest {
            Some(snapshot) if snapshot.basis == basis => Ok(snapshot.clone()),
            _ => Ok(latest.insert(Arc::new(self.take_snapshot(basis)?)).clone()),
        }
    }

    fn take_snapshot(&self, basis: (Mark, u64, u64, u64)) -> Result<Snapshot> {
        let Stance { assigned, room, is_full } = self.stance.lock().clone();
        let names_groups = !self.members.asked().groups.is_empty();
        let has_pledged = self.members.pledge().is_some();
        let mut listed = BTreeMap::new();
        let mut handed_over = BTreeSet::new();
        for (shard, holding) in self.store.holdings()? {
            let is_assigned = assigned.contains(&shard);
            // The shard's keepers must hear of a variant that a cross-post has got since the proof.
            let is_proven = |remainder: Remainder| {
                remainder.is_handed_over && remainder.tally == holding.tally && holding.variants == 0
            };
            if has_pledged && !is_assigned && self.remainder(shard).is_some_and(is_proven) {
                handed_over.insert(shard);
            } else {
                listed.insert(shard, Holding { is_assigned, ..holding });
            }
        }
        let fingerprint_of = |year| Fingerprint::of(&(Vec::from_iter(listed.range(Shard::all_in(year))), names_groups));
        let years = BTreeSet::from_iter(listed.keys().map(|shard| shard.year));
        let years: Vec<_> = years.into_iter().map(|year| (year, fingerprint_of(year))).collect();
        let fingerprint = Fingerprint::of(&(&years, room, is_full));
        let head = InventoryUpdate { fingerprint, room, is_full, years, ..InventoryUpdate::default() };
        Ok(Snapshot { basis, head, listed, handed_over, names_groups })
    }

    /// Answers somebody who may have `scope`, and knows these years already.
    pub(crate) fn update_for(
        &self,
        scope: &Scope,
        is_narrowed: bool,
        known: &[(Year, Fingerprint)],
    ) -> Result<InventoryUpdate> {
        let snapshot = self.snapshot()?;
        let sees_everything = *scope == Scope::of(Edition::Raw);
        // One view serves all the years, since a view matches every group's name when it is first used.
        let view = self.store.view(scope.clone());
        let mut update = InventoryUpdate { is_narrowed, ..snapshot.head.clone() };
        for (year, fingerprint) in &mut update.years {
            if !sees_everything {
                *fingerprint = Fingerprint::of(&(*fingerprint, scope));
            }
            if known.contains(&(*year, *fingerprint)) {
                continue;
            }
            let needs_names = |holding: &Holding| is_narrowed || (snapshot.names_groups && !holding.is_assigned);
            let mut by_groups = BTreeMap::new();
            for (&shard, holding) in snapshot.listed.range(Shard::all_in(*year)) {
                if sees_everything && !needs_names(holding) {
                    update.holdings.push((shard, holding.clone()));
                } else {
                    by_groups.insert(shard, holding);
                }
            }
            let cells = view.groups_in_shards(by_groups.keys().copied())?;
            for (shard, in_view) in holdings_of(cells) {
                let whole = by_groups[&shard];
                let groups = if needs_names(whole) { in_view.groups.clone() } else { Default::default() };
                update.holdings.push((
                    shard,
                    Holding { groups, is_assigned: whole.is_assigned && !is_narrowed, ..scaled(in_view, whole) },
                ));
            }
        }
        drop_surplus_names(&mut update);
        Ok(update)
    }
}

/// Adds up groups into holdings, which name them. Their sizes are left at zero.
pub(crate) fn holdings_of(cells: Vec<GroupYear>) -> BTreeMap<Shard, Holding> {
    let mut sums = BTreeMap::<Shard, (Holding, Vec<_>)>::new();
    for GroupYear { group, year, tally, narrower, .. } in cells {
        let (holding, names) = sums.entry(Shard::of(&group, year)).or_default();
        holding.tally = holding.tally + tally;
        holding.narrower = [0, 1].map(|edition| holding.narrower[edition].saturating_add(narrower[edition]));
        names.push((group, tally.count));
    }
    sums.into_iter().map(|(shard, (holding, names))| (shard, Holding { groups: names.into(), ..holding })).collect()
}

/// Gives a part of a holding the same share of the whole's sizes as it has of its articles.
fn scaled(part: Holding, whole: &Holding) -> Holding {
    let share_of =
        |amount: u64| (u128::from(amount) * u128::from(part.tally.count) / u128::from(whole.tally.count)) as u64;
    let &Holding { firsts, bytes, texts, variants, .. } = whole;
    Holding { firsts: share_of(firsts), bytes: share_of(bytes), texts, variants, ..part }
}

/// No member would remember more names than an inventory may have.
fn drop_surplus_names(update: &mut InventoryUpdate) {
    let mut names = 0;
    for (_, holding) in &mut update.holdings {
        names += holding.groups.len();
        if names > Inventory::MAX_NAMES {
            holding.groups = Default::default();
        }
    }
}
