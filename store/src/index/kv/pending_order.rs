//! Keeps one kind's pending rows in order of key, without the cost of a tree.
//!
//! The order is a few sorted lists, called piles. New rows are sorted into a pile of their own, and two piles are merged
//! once they are about the same size. So each row is moved only a few times, however often rows are scanned.

use std::cmp::Ordering;

/// How many bytes of a key a [`Place`] has.
const START_BYTES: usize = 12;

/// The rows that are put in order. They are numbered from 0 as they come.
pub(super) trait Keys {
    fn key(&self, row: u32) -> &[u8];
}

/// A row's entry in a pile: the bytes that follow its key's kind, and then the row's number.
/// Most comparisons are settled by those bytes, without a look at the key.
#[derive(Clone, Copy)]
pub(super) struct Place(u128);

impl Place {
    fn new(key: &[u8], row: u32) -> Self {
        let after_kind = key.get(1..).unwrap_or_default();
        let length = after_kind.len().min(START_BYTES);
        let mut padded = [0; 16];
        padded[..length].copy_from_slice(&after_kind[..length]);
        Self(u128::from_be_bytes(padded) | u128::from(row))
    }

    fn key_start(self) -> u128 {
        self.0 >> u32::BITS
    }

    pub(super) fn row(self) -> u32 {
        self.0 as u32
    }

    fn compare(self, other: Self, keys: &impl Keys) -> Ordering {
        self.key_start().cmp(&other.key_start()).then_with(|| keys.key(self.row()).cmp(keys.key(other.row())))
    }
}

/// Each pile is more than twice as large as the next.
#[derive(Default)]
pub(super) struct Piles(Vec<Vec<Place>>);

impl Piles {
    /// Adds those of the first `count` rows that are in no pile yet.
    pub(super) fn catch_up(&mut self, count: u32, keys: &impl Keys) {
        let piled: usize = self.0.iter().map(Vec::len).sum();
        let mut new: Vec<_> = (piled as u32..count).map(|row| Place::new(keys.key(row), row)).collect();
        new.sort_unstable_by(|&one, &other| one.compare(other, keys));
        while let Some(smallest) = self.0.pop_if(|smallest| smallest.len() <= 2 * new.len()) {
            new = merged(&smallest, &new, keys);
        }
        self.0.push(new);
    }

    /// The part of each pile whose keys are from `first` to `last`. Empty parts are left out.
    pub(super) fn between(&self, first: &[u8], last: &[u8], keys: &impl Keys) -> Vec<&[Place]> {
        let (first_start, last_start) = (Place::new(first, 0).key_start(), Place::new(last, 0).key_start());
        let compare =
            |place: &Place, start, key| place.key_start().cmp(&start).then_with(|| keys.key(place.row()).cmp(key));
        let is_below = |place: &Place| compare(place, first_start, first).is_lt();
        let is_within = |place: &Place| compare(place, last_start, last).is_le();
        let mut parts = Vec::new();
        for pile in &self.0 {
            let from_first = &pile[pile.partition_point(is_below)..];
            if from_first.first().is_some_and(is_within) {
                parts.push(&from_first[..from_first.partition_point(is_within)]);
            }
        }
        parts
    }

    /// All rows in one order.
    pub(super) fn whole(&self, keys: &impl Keys) -> Vec<Place> {
        self.0.iter().rev().fold(Vec::new(), |smaller, pile| merged(pile, &smaller, keys))
    }
}

fn merged(one: &[Place], other: &[Place], keys: &impl Keys) -> Vec<Place> {
    let mut both = [one, other].concat();
    // This sort finds that the two parts are in order already, and only merges them.
    both.sort_by(|&one, &other| one.compare(other, keys));
    both
}
