//! The nodes that hold one shard: how many of its articles they have in how many copies, and whom to read it from.
//!
//! Only counts are known. So of two holdings of the same groups, the smaller is taken to be a part of the larger.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use compeer_protocol::{
    keeping::{Fingerprint, Holding},
    mesh::NodeId,
};

use super::census::Presence;

/// One node's holding of a shard, which may be this node's own.
#[derive(Debug, Clone)]
pub(crate) struct Holder {
    pub(crate) node: NodeId,
    pub(crate) holding: Holding,
    pub(crate) presence: Presence,
    /// Whether the node has given the holding up. It then counts as gone.
    pub(crate) has_vanished: bool,
    /// Whether the node is absent, and others have been seen to have as much.
    pub(crate) is_covered: bool,
    /// Whether the node wants all of the shard.
    pub(crate) wants_whole: bool,
    /// Whether the node wants all of the shard or is assigned it, and so fetches whatever others have of it.
    pub(crate) keeps_whole: bool,
    pub(crate) is_full: bool,
    pub(crate) is_old: bool,
}

impl Holder {
    pub(crate) fn count(&self) -> u64 {
        self.holding.tally.count
    }

    pub(crate) fn is_here(&self) -> bool {
        self.presence == Presence::Here
    }

    /// This changes whenever an article of these holdings comes, goes or changes its edition.
    pub(crate) fn fingerprint(holders: &[&Self]) -> Fingerprint {
        Fingerprint::of(&Vec::from_iter(holders.iter().map(|holder| (holder.holding.tally, holder.holding.narrower))))
    }

    /// Whether the holding lacks so little of `count` that it may only be behind with the latest news.
    pub(crate) fn has_nearly(&self, count: u64) -> bool {
        self.count() * 8 >= count * 7
    }
}

/// The members that a request does without, because they have just failed it or cannot answer it.
pub(crate) type Skipped = BTreeSet<NodeId>;

#[derive(Debug, Default)]
pub(crate) struct Holders(pub(crate) Vec<Holder>);

impl Holders {
    pub(crate) fn of(&self, node: NodeId) -> Option<&Holder> {
        self.0.iter().find(|holder| holder.node == node && !holder.has_vanished)
    }

    pub(crate) fn here(&self) -> impl Iterator<Item = &Holder> + Clone {
        self.0.iter().filter(|holder| holder.is_here())
    }

    fn usable<'a>(&'a self, skipped: &Skipped) -> impl Iterator<Item = &'a Holder> + Clone {
        self.here().filter(|holder| !skipped.contains(&holder.node))
    }

    /// How many articles the shard is known to have had.
    pub(crate) fn known(&self) -> u64 {
        in_copies(self.0.iter().filter(|holder| !holder.is_covered), 1)
    }

    /// How many articles have at least this many copies at nodes that answer.
    pub(crate) fn in_copies(&self, copies: usize) -> u64 {
        in_copies(self.here(), copies)
    }

    /// How many articles no node has that answers, and is not skipped.
    pub(crate) fn missing(&self, skipped: &Skipped) -> u64 {
        if self.0.iter().all(|holder| holder.is_covered || (holder.is_here() && !skipped.contains(&holder.node))) {
            return 0;
        }
        self.known().saturating_sub(in_copies(self.usable(skipped), 1))
    }

    /// Whether the nodes that answer have all that an absent one had.
    pub(crate) fn make_up_for(&self, absent: &Holder) -> bool {
        in_copies(self.here().chain([absent]), 1) == self.in_copies(1)
    }

    /// Turns a count of the shard's articles into one in which a cross-post counts only in its first group.
    pub(crate) fn without_doubles(&self, count: u64) -> u64 {
        let Some(largest) = self.0.iter().max_by_key(|holder| holder.count()) else { return 0 };
        (u128::from(count) * u128::from(largest.holding.firsts)).div_ceil(u128::from(largest.count())) as u64
    }

    /// The fewest holders that have all that can be reached. Among equals, those for which `liking` is highest are taken.
    pub(crate) fn sources<Liking: Ord>(&self, skipped: &Skipped, liking: impl Fn(&Holder) -> Liking) -> Vec<&Holder> {
        let mut usable: Vec<_> = self.usable(skipped).collect();
        usable.sort_by_cached_key(|holder| Reverse((holder.count(), holder.keeps_whole, liking(holder))));
        if usable.first().is_some_and(|largest| largest.keeps_whole) {
            usable.truncate(1);
        }
        let mut sources = Vec::<&Holder>::new();
        for holder in usable {
            if sources.iter().all(|source| source.holding.tally != holder.holding.tally) {
                sources.push(holder);
            }
        }
        sources
    }
}

/// How many articles at least `copies` of the holders have. Holdings that name their groups are compared by group.
fn in_copies<'a>(holders: impl Iterator<Item = &'a Holder>, copies: usize) -> u64 {
    let mut unnamed = Vec::new();
    let mut by_group = BTreeMap::<_, Vec<u64>>::new();
    for holder in holders {
        if holder.holding.groups.is_empty() {
            unnamed.push(holder.count());
        }
        for (group, count) in holder.holding.groups.iter() {
            by_group.entry(group).or_default().push(*count);
        }
    }
    for counts in by_group.values_mut().chain([&mut unnamed]) {
        counts.sort_unstable_by_key(|&count| Reverse(count));
    }
    let held_by = |counts: &[u64], holders: usize| counts.get(holders - 1).copied().unwrap_or(0);
    let with_unnamed_copies = |unnamed_copies: usize| {
        let named_copies = copies - unnamed_copies;
        let at_unnamed = if unnamed_copies == 0 { u64::MAX } else { held_by(&unnamed, unnamed_copies) };
        let at_named = if named_copies == 0 {
            u64::MAX
        } else {
            by_group.values().map(|counts| held_by(counts, named_copies)).sum()
        };
        at_unnamed.min(at_named)
    };
    (0..=copies).map(with_unnamed_copies).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use compeer_protocol::{
        ShortKey,
        pyramid::{Item, Tally},
    };

    use super::*;

    /// Each pair is a group and a count. A holder with the group "" names none.
    fn holder(number: u8, presence: Presence, groups: &[(&str, u16)]) -> Holder {
        let item = |&(name, weight): &(&str, u16)| Item { key: ShortKey::from([name.bytes().sum(); 16]), weight };
        let named = groups.iter().filter_map(|&(name, count)| Some((name.parse().ok()?, count.into())));
        let holding = Holding {
            tally: groups.iter().map(item).sum::<Tally>(),
            groups: Vec::from_iter(named).into(),
            ..Holding::default()
        };
        let keeps_whole = holding.groups.is_empty();
        let node = NodeId::from([number; 32]);
        Holder {
            node,
            holding,
            presence,
            has_vanished: false,
            is_covered: false,
            wants_whole: false,
            keeps_whole,
            is_full: false,
            is_old: false,
        }
    }

    #[test]
    fn a_member_with_other_groups_does_not_make_up_for_a_dead_one() {
        let holders =
            Holders(vec![holder(1, Presence::Away, &[("a", 100)]), holder(2, Presence::Here, &[("b", 150), ("a", 3)])]);
        assert_eq!((holders.known(), holders.missing(&Skipped::new())), (250, 97));
        assert!(!holders.make_up_for(&holders.0[0]));
    }

    #[test]
    fn a_whole_copy_and_a_part_give_two_copies_of_that_part() {
        let holders = Holders(vec![
            holder(1, Presence::Here, &[("", 250)]),
            holder(2, Presence::Here, &[("a", 100)]),
            holder(3, Presence::Failed, &[("", 250)]),
        ]);
        assert_eq!([1, 2, 3].map(|copies| holders.in_copies(copies)), [250, 100, 0]);
        assert_eq!(holders.missing(&[holders.0[0].node].into()), 150);
    }

    #[test]
    fn one_keeper_is_enough_to_read_from_but_otherwise_each_different_holding_is_needed() {
        let holders = Holders(vec![
            holder(1, Presence::Here, &[("a", 100)]),
            holder(2, Presence::Here, &[("a", 100)]),
            holder(3, Presence::Here, &[("b", 150)]),
            holder(4, Presence::Here, &[("", 250)]),
        ]);
        let sources = |skipped: Skipped| -> Vec<_> {
            holders.sources(&skipped, |holder| holder.node).iter().map(|holder| holder.node.as_bytes()[0]).collect()
        };
        assert_eq!((sources(Skipped::new()), sources([holders.0[3].node].into())), (vec![4], vec![3, 2]));
    }
}
