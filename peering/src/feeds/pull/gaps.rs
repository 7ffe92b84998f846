//! The numbers in a group that a pull has passed without getting their articles.
//!
//! An article that a server would not give may come back (RFC 3977 section 6.2.1.2). Time is counted in runs,
//! so no clock can make a pull forget a gap or ask too often.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// Past this, the nearest gaps are joined. That costs a longer overview, and loses nothing.
const MAX_GAPS: usize = 256;
/// A subscription asks for a gap at least once in so many runs: about daily, at the default pace.
const MAX_RUNS_BETWEEN_TRIES: u32 = 128;
/// A gap in which the server lists nothing is kept for so many runs.
const RUNS_KEPT_UNLISTED: u32 = 1024;

/// How articles came to be missed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Miss {
    /// Runs since then.
    pub(super) age: u32,
    /// Whether they would have been news.
    pub(super) is_news: bool,
}

impl Miss {
    /// Whether a subscription asks in this run: after 1, 2, 4 runs and so on.
    pub(super) fn is_due(self) -> bool {
        self.age.is_power_of_two() || self.age.is_multiple_of(MAX_RUNS_BETWEEN_TRIES)
    }

    /// Whether to hope for articles that have left the overview too.
    pub(super) fn is_recent(self) -> bool {
        self.age < RUNS_KEPT_UNLISTED
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Gap {
    pub(super) first: u64,
    pub(super) last: u64,
    pub(super) miss: Miss,
}

/// In order, and without overlaps.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Gaps(Vec<Gap>);

impl Gaps {
    /// For a bookmark that has no record of its gaps: the next run compares all that it covers.
    pub(super) fn unknown() -> Self {
        Self(vec![Gap { first: 0, last: u64::MAX, miss: Miss { age: RUNS_KEPT_UNLISTED - 1, is_news: false } }])
    }

    /// Counts a run, and forgets what lies outside `numbers`.
    pub(super) fn begin_run(&mut self, numbers: RangeInclusive<u64>) {
        for gap in &mut self.0 {
            gap.first = gap.first.max(*numbers.start());
            gap.last = gap.last.min(*numbers.end());
            gap.miss.age = gap.miss.age.saturating_add(1);
        }
        self.0.retain(|gap| gap.first <= gap.last);
    }

    pub(super) fn all(&self) -> &[Gap] {
        &self.0
    }

    /// Records that of the numbers `tried`, only those in `owed` are still wanted.
    pub(super) fn settle(&mut self, tried: RangeInclusive<u64>, owed: &[u64], miss: Miss) {
        if tried.is_empty() {
            return;
        }
        let mut gaps = Vec::new();
        for gap in &self.0 {
            if gap.first < *tried.start() {
                gaps.push(Gap { last: gap.last.min(tried.start() - 1), ..*gap });
            }
            if gap.last > *tried.end() {
                gaps.push(Gap { first: gap.first.max(tried.end() + 1), ..*gap });
            }
        }
        for &number in owed.iter().filter(|number| tried.contains(number)) {
            gaps.push(Gap { first: number, last: number, miss });
        }
        gaps.sort_by_key(|gap| gap.first);
        gaps.dedup();
        self.0 = gaps;
        self.join(|before, after| before.last + 1 == after.first && before.miss == after.miss);
        if self.0.len() > MAX_GAPS {
            let mut distances: Vec<u64> = self.0.windows(2).map(|pair| pair[1].first - pair[0].last).collect();
            distances.sort_unstable();
            let bridged = distances[self.0.len() - MAX_GAPS - 1];
            self.join(|before, after| after.first - before.last <= bridged);
        }
    }

    fn join(&mut self, belong_together: impl Fn(&Gap, &Gap) -> bool) {
        for gap in std::mem::take(&mut self.0) {
            match self.0.last_mut() {
                Some(before) if belong_together(before, &gap) => {
                    before.last = gap.last;
                    before.miss.age = before.miss.age.min(gap.miss.age);
                    before.miss.is_news &= gap.miss.is_news;
                }
                _ => self.0.push(gap),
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
        let due: Vec<_> = (1..600).filter(|&age| Miss { age, is_news: true }.is_due()).collect();
        assert_eq!(due, [1, 2, 4, 8, 16, 32, 64, 128, 256, 384, 512]);
    }

    proptest! {
        #![proptest_config(crate::seeded(50))]

        #[test]
        fn no_owed_number_is_forgotten_and_the_gaps_stay_few(
            passes in prop::collection::vec((1..4000u64, 0..4000u64, prop::collection::vec(1..8000u64, 0..900)), 1..6),
        ) {
            let mut gaps = Gaps::default();
            let mut model = BTreeSet::new();
            let mut was_ever_full = false;
            for (first, length, owed) in passes {
                let tried = first..=first + length;
                gaps.begin_run(1..=8000);
                gaps.settle(tried.clone(), &owed, Miss { age: 0, is_news: true });
                model.retain(|number| !tried.contains(number));
                model.extend(owed.into_iter().filter(|number| tried.contains(number)));
                was_ever_full |= model.len() > MAX_GAPS;

                let covered: BTreeSet<u64> = gaps.all().iter().flat_map(|gap| gap.first..=gap.last).collect();
                prop_assert!(covered.is_superset(&model) && (was_ever_full || covered == model));
                prop_assert!(gaps.all().len() <= MAX_GAPS);
                prop_assert!(gaps.all().windows(2).all(|pair| pair[0].last < pair[1].first));
            }
        }
    }
}
