//! Records the numbers in a group whose articles a pull could not get, so that later runs ask for them again.
//!
//! An article that a server would not give may come back (RFC 3977 section 6.2.1.2). Ages are counted in runs of the
//! pull, so a wrong clock cannot make it forget a number or ask too often.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// If a group has more missed ranges than this, the closest are joined. That costs longer overviews, and loses nothing.
const MAX_RANGES: usize = 256;
/// A subscription asks for a missed article at least once in this many runs. At the default pace that is about daily.
const MAX_RUNS_BETWEEN_TRIES: u32 = 128;
/// A missed range in which the server lists no article is forgotten once it is this many runs old.
const RUNS_KEPT_UNLISTED: u32 = 1024;

/// When some articles were missed, and how they are to be stored if they come after all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Miss {
    #[serde(rename = "age")]
    pub(super) age_in_runs: u32,
    /// Whether the articles were news when they were missed, and not history that was being backfilled.
    pub(super) is_news: bool,
}

impl Miss {
    /// Whether a subscription asks for the missed articles in this run. It does so after 1, 2, 4 runs and so on.
    pub(super) fn is_due(self) -> bool {
        self.age_in_runs.is_power_of_two() || self.age_in_runs.is_multiple_of(MAX_RUNS_BETWEEN_TRIES)
    }

    /// Whether the missed articles are still worth remembering even if the server has stopped listing them.
    pub(super) fn is_recent(self) -> bool {
        self.age_in_runs < RUNS_KEPT_UNLISTED
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct MissedRange {
    pub(super) first: u64,
    pub(super) last: u64,
    pub(super) miss: Miss,
}

/// The missed ranges of one group. They are sorted by number, and do not overlap.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct MissedRanges(Vec<MissedRange>);

impl MissedRanges {
    /// Stands in when a saved resume point has no record of what was missed.
    /// Every number then counts as missed, so that the next run compares the whole group once.
    pub(super) fn unknown() -> Self {
        let miss = Miss { age_in_runs: RUNS_KEPT_UNLISTED - 1, is_news: false };
        Self(vec![MissedRange { first: 0, last: u64::MAX, miss }])
    }

    /// Makes every range one run older, and forgets the missed numbers that lie outside `numbers`.
    pub(super) fn begin_run(&mut self, numbers: RangeInclusive<u64>) {
        for range in &mut self.0 {
            range.first = range.first.max(*numbers.start());
            range.last = range.last.min(*numbers.end());
            range.miss.age_in_runs = range.miss.age_in_runs.saturating_add(1);
        }
        self.0.retain(|range| range.first <= range.last);
    }

    pub(super) fn all(&self) -> &[MissedRange] {
        &self.0
    }

    /// Records that of the numbers in `tried`, only those in `missed` are still wanted.
    pub(super) fn record(&mut self, tried: RangeInclusive<u64>, missed: &[u64], miss: Miss) {
        if tried.is_empty() {
            return;
        }
        let mut ranges = self.parts_outside(&tried);
        for &number in missed {
            if tried.contains(&number) {
                ranges.push(MissedRange { first: number, last: number, miss });
            }
        }
        ranges.sort_by_key(|range| range.first);
        ranges.dedup();
        self.0 = ranges;
        self.join_neighbours(|before, after| before.last + 1 == after.first && before.miss == after.miss);
        if self.0.len() > MAX_RANGES {
            self.join_closest(self.0.len() - MAX_RANGES);
        }
    }

    fn parts_outside(&self, numbers: &RangeInclusive<u64>) -> Vec<MissedRange> {
        let mut parts = Vec::new();
        for range in &self.0 {
            if range.first < *numbers.start() {
                parts.push(MissedRange { last: range.last.min(numbers.start() - 1), ..*range });
            }
            if range.last > *numbers.end() {
                parts.push(MissedRange { first: range.first.max(numbers.end() + 1), ..*range });
            }
        }
        parts
    }

    /// Joins the ranges that lie closest together, until there are at least `excess` fewer.
    fn join_closest(&mut self, excess: usize) {
        let mut distances: Vec<u64> = self.0.windows(2).map(|pair| pair[1].first - pair[0].last).collect();
        distances.sort_unstable();
        let max_distance = distances[excess - 1];
        self.join_neighbours(|before, after| after.first - before.last <= max_distance);
    }

    fn join_neighbours(&mut self, should_join: impl Fn(&MissedRange, &MissedRange) -> bool) {
        for range in std::mem::take(&mut self.0) {
            match self.0.last_mut() {
                Some(before) if should_join(before, &range) => {
                    before.last = range.last;
                    before.miss.age_in_runs = before.miss.age_in_runs.min(range.miss.age_in_runs);
                    before.miss.is_news &= range.miss.is_news;
                }
                _ => self.0.push(range),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_subscription_asks_ever_more_seldom_but_never_stops() {
        let due: Vec<_> = (1..600).filter(|&age| Miss { age_in_runs: age, is_news: true }.is_due()).collect();
        assert_eq!(due, [1, 2, 4, 8, 16, 32, 64, 128, 256, 384, 512]);
    }

    proptest! {
        #![proptest_config(crate::seeded(50))]

        #[test]
        fn no_missed_number_is_forgotten_and_the_ranges_stay_few(
            passes in prop::collection::vec((1..4000u64, 0..4000u64, prop::collection::vec(1..8000u64, 0..900)), 1..6),
        ) {
            let mut ranges = MissedRanges::default();
            let mut model = BTreeSet::new();
            let mut was_ever_full = false;
            for (first, length, missed) in passes {
                let tried = first..=first + length;
                ranges.begin_run(1..=8000);
                ranges.record(tried.clone(), &missed, Miss { age_in_runs: 0, is_news: true });
                model.retain(|number| !tried.contains(number));
                model.extend(missed.into_iter().filter(|number| tried.contains(number)));
                was_ever_full |= model.len() > MAX_RANGES;

                let covered: BTreeSet<u64> = ranges.all().iter().flat_map(|range| range.first..=range.last).collect();
                prop_assert!(covered.is_superset(&model) && (was_ever_full || covered == model));
                prop_assert!(ranges.all().len() <= MAX_RANGES);
                prop_assert!(ranges.all().windows(2).all(|pair| pair[0].last < pair[1].first));
            }
        }
    }
}
