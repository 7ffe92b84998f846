//! Works out which members are to keep each shard. Every member does so by itself, and gets the same result from the
//! same facts.
//!
//! Each shard ranks the members by weighted rendezvous hashing, and goes to the first that have room. So a member that
//! comes or goes moves little but its own share. All shards get a first copy before any gets a second.

use super::shard::Shard;
use crate::mesh::identity::NodeId;

/// A size is rounded up to this many significant bits, so that members who know slightly different sizes still agree.
const SIZE_BITS: u32 = 4;

/// A member that can be assigned shards, or that holds some because it wants them.
#[derive(Debug, Clone, PartialEq)]
pub struct Keeper {
    /// The member's key.
    pub node: NodeId,
    /// The member's first key. Shards rank the members by this, so that none moves when a key is replaced.
    pub place: NodeId,
    /// The member's share of the shards is in proportion to this.
    pub weight: u64,
    /// The most bytes that the member can be assigned.
    pub room: u64,
    /// Keepers with the same number are in one zone.
    pub zone: usize,
    /// Whether the member may take only a part of some shards, because of its groups or its edition.
    pub is_limited: bool,
}

/// A shard that is to be placed.
#[derive(Debug, Clone, PartialEq)]
pub struct Demand {
    /// The shard.
    pub shard: Shard,
    /// The disk that one copy takes.
    pub bytes: u64,
    /// The positions of the keepers that hold the shard because they want it. Each counts as a copy.
    pub wanted_by: Vec<usize>,
}

impl Demand {
    /// Makes a demand whose size is rounded up coarsely.
    pub fn new(shard: Shard, bytes: u64, wanted_by: Vec<usize>) -> Self {
        let step = 1 << (u64::BITS - bytes.leading_zeros()).saturating_sub(SIZE_BITS);
        Self { shard, bytes: bytes.div_ceil(step) * step, wanted_by }
    }
}

/// How much of a shard a keeper can take.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Portion {
    /// It can take all of the shard.
    Whole,
    /// It can take this many bytes of the shard. That does not count as a copy.
    Part(u64),
    /// It is to be passed over.
    Nothing,
}

/// The keepers of one shard, by their positions.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Assignment {
    /// These keepers are to hold all of the shard. Those that want it come first.
    pub whole: Vec<usize>,
    /// These keepers are to hold what they may of the shard, which takes the given bytes.
    pub parts: Vec<(usize, u64)>,
}

impl Assignment {
    fn has(&self, keeper: usize) -> bool {
        self.whole.contains(&keeper) || self.parts.iter().any(|&(other, _)| other == keeper)
    }
}

/// Returns an assignment for each demand. `portion` says how much of a demand the keeper at a position can take.
pub fn place(
    keepers: &[Keeper],
    demands: &[Demand],
    copies: usize,
    portion: impl Fn(usize, &Demand) -> Portion,
) -> Vec<Assignment> {
    let mut placer = Placer {
        keepers,
        seeds: keepers.iter().map(|keeper| u64::from_be_bytes(keeper.place.as_bytes().as_chunks().0[0])).collect(),
        free: keepers.iter().map(|keeper| keeper.room).collect(),
        copies,
        portion,
    };
    let wanted = |demand: &Demand| Assignment { whole: demand.wanted_by.clone(), parts: Vec::new() };
    let mut assignments: Vec<_> = demands.iter().map(wanted).collect();
    for round in 0..copies {
        for (demand, assignment) in demands.iter().zip(&mut assignments) {
            if assignment.whole.len() == round {
                placer.add_copy(demand, assignment);
            }
        }
    }
    assignments
}

struct Placer<'a, F> {
    keepers: &'a [Keeper],
    seeds: Vec<u64>,
    free: Vec<u64>,
    copies: usize,
    portion: F,
}

impl<F: Fn(usize, &Demand) -> Portion> Placer<'_, F> {
    /// Gives the shard to the best keeper that can take it whole. Better ones that can take only a part get that.
    fn add_copy(&mut self, demand: &Demand, assignment: &mut Assignment) {
        let mut ranking = self.candidates(demand, assignment);
        // Nearly always the best candidate takes the shard, so the others are sorted only if it does not.
        let Some(best) = (0..ranking.len()).min_by_key(|&position| ranking[position]) else { return };
        let (.., keeper) = ranking.swap_remove(best);
        if self.offer(keeper, demand, assignment) {
            return;
        }
        ranking.sort_unstable();
        for (.., keeper) in ranking {
            if self.offer(keeper, demand, assignment) {
                return;
            }
        }
    }

    /// Lists the keepers that may have room. They sort with those in a new zone first, and then by their draws.
    fn candidates(&self, demand: &Demand, assignment: &Assignment) -> Vec<(bool, u64, usize)> {
        let shard_seed = mix(u64::from(demand.shard.year.number()) << 8 | u64::from(demand.shard.band.0));
        let zones: Vec<_> = assignment.whole.iter().map(|&keeper| self.keepers[keeper].zone).collect();
        let mut candidates = Vec::with_capacity(self.keepers.len());
        for (position, keeper) in self.keepers.iter().enumerate() {
            let free = self.free[position];
            let may_fit = free > 0 && (free >= demand.bytes || keeper.is_limited);
            if may_fit && !assignment.has(position) {
                let draw = draw(mix(shard_seed ^ self.seeds[position]), keeper.weight);
                // A draw is not negative, so its bits sort as it does.
                candidates.push((zones.contains(&keeper.zone), draw.to_bits(), position));
            }
        }
        candidates
    }

    /// Gives a keeper as much of the shard as it can take, and returns whether that was all of it.
    fn offer(&mut self, keeper: usize, demand: &Demand, assignment: &mut Assignment) -> bool {
        let free = &mut self.free[keeper];
        match (self.portion)(keeper, demand) {
            Portion::Whole if demand.bytes <= *free => {
                *free -= demand.bytes;
                assignment.whole.push(keeper);
                true
            }
            Portion::Part(bytes) if bytes <= *free => {
                // Parts of the same size are nearly always the same groups, of which `copies` are enough.
                let equal_parts = assignment.parts.iter().filter(|&&(_, other)| other == bytes).count();
                if equal_parts < self.copies {
                    *free -= bytes;
                    assignment.parts.push((keeper, bytes));
                }
                false
            }
            _ => false,
        }
    }
}

/// The finalizer of SplitMix64, in which every bit of the result depends on every bit of the input.
fn mix(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Turns a hash into a number that is the lowest of all keepers' with a chance in proportion to `weight`.
fn draw(hash: u64, weight: u64) -> f64 {
    let fraction = ((hash >> 12) as f64 + 0.5) / (1u64 << 52) as f64;
    -fraction.ln() / weight.max(1) as f64
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::keeping::shard::Band;

    fn keeper(number: usize, room: u64) -> Keeper {
        let node = NodeId::from(*blake3::hash(&number.to_be_bytes()).as_bytes());
        Keeper { node, place: node, weight: room, room, zone: number, is_limited: false }
    }

    fn demands(sizes: impl IntoIterator<Item = u64>) -> Vec<Demand> {
        let shard = |n: usize| Shard { year: (1980 + (n / 256) as u16).try_into().unwrap(), band: Band(n as u8) };
        sizes.into_iter().enumerate().map(|(n, bytes)| Demand::new(shard(n), bytes, Vec::new())).collect()
    }

    fn place_whole(keepers: &[Keeper], demands: &[Demand], copies: usize) -> Vec<Assignment> {
        place(keepers, demands, copies, |_, _| Portion::Whole)
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]

        #[test]
        fn no_room_is_overrun_and_no_copy_that_fits_is_left_out(
            rooms in prop::collection::vec((0..600u64, 0..3usize), 0..8),
            sizes in prop::collection::vec(1..100u64, 0..30),
            copies in 1..4usize,
        ) {
            let zoned = |(n, &(room, zone))| Keeper { zone, ..keeper(n, room) };
            let keepers: Vec<_> = rooms.iter().enumerate().map(zoned).collect();
            let demands = demands(sizes);
            let assignments = place_whole(&keepers, &demands, copies);

            let mut free: Vec<_> = keepers.iter().map(|keeper| keeper.room as i64).collect();
            for (demand, assignment) in demands.iter().zip(&assignments) {
                prop_assert!(assignment.whole.len() <= copies);
                prop_assert_eq!(BTreeSet::from_iter(&assignment.whole).len(), assignment.whole.len());
                for &keeper in &assignment.whole {
                    free[keeper] -= demand.bytes as i64;
                }
            }
            prop_assert!(free.iter().all(|&bytes| bytes >= 0));
            for (demand, Assignment { whole, .. }) in demands.iter().zip(&assignments) {
                let zones = BTreeSet::from_iter(whole.iter().map(|&keeper| keepers[keeper].zone));
                for other in (0..keepers.len()).filter(|other| !whole.contains(other) && free[*other] >= demand.bytes as i64) {
                    prop_assert_eq!(whole.len(), copies);
                    prop_assert!(zones.len() == copies || zones.contains(&keepers[other].zone));
                }
            }
        }
    }

    #[test]
    fn with_too_little_room_every_shard_gets_one_copy_before_any_gets_two() {
        let keepers: Vec<_> = (0..4).map(|n| keeper(n, 300)).collect();
        let assignments = place_whole(&keepers, &demands([10; 100]), 3);
        let with = |copies| assignments.iter().filter(|assignment| assignment.whole.len() == copies).count();
        assert_eq!([with(0), with(1), with(2), with(3)], [0, 80, 20, 0]);
    }

    #[test]
    fn a_newcomer_moves_less_than_twice_its_share() {
        let demands = demands((0..3000).map(|n| 100 + n * 37 % 900));
        let total: u64 = 3 * demands.iter().map(|demand| demand.bytes).sum::<u64>();
        // The disks differ fivefold, and are four fifths full.
        let keepers: Vec<_> = (0..51).map(|n| keeper(n, total / 120 * (1 + n as u64 % 5))).collect();
        let before = place_whole(&keepers[..50], &demands, 3);
        let after = place_whole(&keepers, &demands, 3);

        let mut share = 0;
        let mut moved = 0;
        for ((demand, before), after) in demands.iter().zip(before).zip(after) {
            share += if after.whole.contains(&50) { demand.bytes } else { 0 };
            moved += after.whole.iter().filter(|keeper| !before.whole.contains(keeper)).count() as u64 * demand.bytes;
        }
        assert!(share > 0 && moved < 2 * share, "{moved} bytes moved for a share of {share}");
    }

    #[test]
    fn a_member_that_wants_a_shard_counts_as_a_copy_and_a_part_does_not() {
        let keepers = [keeper(0, 0), keeper(1, 1000), keeper(2, 1000), Keeper { is_limited: true, ..keeper(3, 1000) }];
        let mut demands = demands([10; 20]);
        demands[0].wanted_by = vec![0];
        let portion = |keeper, _: &Demand| if keeper == 3 { Portion::Part(4) } else { Portion::Whole };
        let assignments = place(&keepers, &demands, 2, portion);

        assert_eq!((assignments[0].whole[0], assignments[0].whole.len()), (0, 2));
        assert!(
            assignments[1..].iter().all(|assignment| assignment.whole.contains(&1) && assignment.whole.contains(&2))
        );
        assert!(assignments.iter().any(|assignment| assignment.parts == [(3, 4)]));
    }
}
