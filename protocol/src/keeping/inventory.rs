//! Inventories: what a member says that it holds of each shard.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{
    pledge::{Pledge, disk_cost},
    shard::{Shard, Year},
};
use crate::{
    group::GroupName,
    mesh::encoding::{Malformed, encode},
    pyramid::Tally,
};

/// No shard can have more articles or bytes than these, so sums over all shards cannot overflow.
const MAX_ARTICLES: u64 = 1 << 32;
const MAX_BYTES: u64 = 1 << 44;

/// A short hash of some state. Whoever has it can ask whether the state has changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint([u8; 8]);

impl Fingerprint {
    /// Returns the fingerprint of a value.
    pub fn of(value: &impl Serialize) -> Self {
        Self(blake3::hash(&encode(value)).as_bytes().as_chunks().0[0])
    }
}

/// A number of articles for each of some groups. Clones share the list.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<(GroupName, u64)>", into = "Vec<(GroupName, u64)>")]
pub struct GroupCounts(Arc<[(GroupName, u64)]>);

impl From<Vec<(GroupName, u64)>> for GroupCounts {
    fn from(counts: Vec<(GroupName, u64)>) -> Self {
        if counts.is_empty() { Self::default() } else { Self(counts.into()) }
    }
}

impl From<GroupCounts> for Vec<(GroupName, u64)> {
    fn from(counts: GroupCounts) -> Self {
        counts.to_vec()
    }
}

impl Deref for GroupCounts {
    type Target = [(GroupName, u64)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// What one member holds of one shard.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holding {
    /// The articles, each counted once for each of its groups in the shard.
    pub tally: Tally,
    /// How many of those are in Cur, and how many in Pur.
    pub narrower: [u64; 2],
    /// How many articles have their first group in the shard. Over all shards, this counts each article once.
    pub firsts: u64,
    /// The size of the text of the articles in the tally.
    pub bytes: u64,
    /// This covers the texts of all the copies. It is all zeros if the member does not say.
    pub texts: Fingerprint,
    /// How many further copies there are of the articles in the tally.
    pub variants: u64,
    /// Whether the member takes the shard to be assigned to it, and so fetches whatever others have of it.
    pub is_assigned: bool,
    /// A member that holds only some groups names them. This is empty otherwise.
    pub groups: GroupCounts,
}

impl Holding {
    /// Estimates the disk that the holding takes.
    pub fn cost(&self) -> u64 {
        disk_cost(self.tally.count, self.bytes)
    }

    fn is_possible(&self) -> bool {
        let count = self.tally.count;
        let named = self.groups.iter().map(|&(_, count)| count).fold(0, u64::saturating_add);
        (1..=MAX_ARTICLES).contains(&count)
            && self.bytes <= MAX_BYTES
            && self.narrower.into_iter().chain([self.firsts, named]).all(|part| part <= count)
    }
}

/// The answer to [`Question::Inventory`](super::question::Question::Inventory).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct InventoryUpdate {
    /// This changes whenever anything in the member's inventory does.
    pub fingerprint: Fingerprint,
    /// How many bytes of shards can be assigned to the member.
    pub room: u64,
    /// Whether the member has no room for further articles, not even for those that it wants.
    pub is_full: bool,
    /// Whether the member gives the asker less than the asker's invitation allows.
    pub is_narrowed: bool,
    /// Every year in which the member holds anything.
    pub years: Vec<(Year, Fingerprint)>,
    /// The holdings of those years whose fingerprints the asker did not have.
    pub holdings: Vec<(Shard, Holding)>,
}

/// All that one member has said of what it holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inventory {
    /// The last update, without its holdings.
    pub head: InventoryUpdate,
    /// The member's holding of each shard of which it has any.
    pub holdings: BTreeMap<Shard, Holding>,
}

impl Inventory {
    /// The most names of groups in one inventory. A member with more leaves some of its holdings without names.
    pub const MAX_NAMES: usize = 200_000;

    /// Takes in an update, and returns the holdings that it has ended. An impossible update changes nothing.
    pub fn apply(&mut self, mut update: InventoryUpdate) -> Result<Vec<(Shard, Holding)>, Malformed> {
        let new_holdings = std::mem::take(&mut update.holdings);
        let is_possible = update.room <= Pledge::MAX_SPACE
            && update.years.is_sorted_by(|(a, _), (b, _)| a < b)
            && new_holdings.iter().all(|(_, holding)| holding.is_possible());
        if !is_possible {
            return Err(Malformed);
        }
        let unchanged = update.years.iter().filter(|year| self.head.years.contains(year));
        let unchanged: BTreeSet<_> = unchanged.map(|&(year, _)| year).collect();
        let mut old: BTreeMap<_, _> =
            self.holdings.extract_if(.., |shard, _| !unchanged.contains(&shard.year)).collect();

        let mut names = self.names();
        for (shard, mut holding) in new_holdings {
            if names + holding.groups.len() > Self::MAX_NAMES {
                holding.groups = GroupCounts::default();
            }
            names += holding.groups.len();
            old.remove(&shard);
            self.holdings.insert(shard, holding);
        }
        self.head = update;
        Ok(old.into_iter().collect())
    }

    /// Returns how many names of groups the holdings have.
    pub fn names(&self) -> usize {
        self.holdings.values().map(|holding| holding.groups.len()).sum()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::keeping::shard::Band;

    type Counts = BTreeMap<(u16, u8), u64>;

    fn holdings_of(counts: &Counts) -> BTreeMap<Shard, Holding> {
        let entry = |(&(year, band), &count): (&(u16, u8), &u64)| {
            let holding = Holding { tally: Tally { count, sum: 1 }, ..Holding::default() };
            (Shard { year: year.try_into().unwrap(), band: Band(band) }, holding)
        };
        counts.iter().map(entry).collect()
    }

    /// Answers as a member with these holdings would.
    fn update_for(known: &Inventory, holdings: &BTreeMap<Shard, Holding>) -> InventoryUpdate {
        let mut update = InventoryUpdate::default();
        for year in BTreeSet::from_iter(holdings.keys().map(|shard| shard.year)) {
            let of_year: Vec<_> =
                holdings.range(Shard::all_in(year)).map(|(&shard, own)| (shard, own.clone())).collect();
            let stamped = (year, Fingerprint::of(&of_year));
            update.years.push(stamped);
            if !known.head.years.contains(&stamped) {
                update.holdings.extend(of_year);
            }
        }
        update
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn updates_keep_an_inventory_equal_to_the_members_holdings(
            states in prop::collection::vec(prop::collection::btree_map((1990..1993u16, 0..3u8), 1..3u64, 0..8), 1..6),
        ) {
            let mut inventory = Inventory::default();
            for counts in states {
                let holdings = holdings_of(&counts);
                let gone: Vec<_> = inventory.holdings.keys().filter(|shard| !holdings.contains_key(shard)).copied().collect();
                let ended = inventory.apply(update_for(&inventory, &holdings)).unwrap();
                prop_assert_eq!(&inventory.holdings, &holdings);
                prop_assert_eq!(Vec::from_iter(ended.into_iter().map(|(shard, _)| shard)), gone);
            }
        }
    }

    #[test]
    fn an_impossible_count_is_refused_and_changes_nothing() {
        let mut inventory = Inventory::default();
        inventory.apply(update_for(&inventory, &holdings_of(&[((1990, 1), 5)].into()))).unwrap();
        let before = inventory.clone();
        for count in [0, u64::MAX] {
            let update = update_for(&inventory, &holdings_of(&[((1990, 1), count)].into()));
            assert_eq!((inventory.apply(update), &inventory), (Err(Malformed), &before));
        }
    }
}
