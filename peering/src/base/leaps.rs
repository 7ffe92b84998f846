//! Keeps a wrong clock from expiring articles: their age counts only the time that the node has seen pass.
//!
//! A node cannot tell a clock that has leapt from a time in which it was switched off. It counts neither.

use std::{fmt, sync::Arc, time::Duration};

use compeer_protocol::{Edition, Scope, Time};
use compeer_store::{Change, Result, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::host::now;

/// The timeline is kept in the journal as a fact with this topic and name.
const TOPIC: &str = "retention";
const NAME: &str = "clock";
/// How often a serving node writes down the time.
const SAVE_EVERY: Duration = Duration::from_secs(3600);
/// A step of the clock is tolerated up to a quarter of the shortest `max_age`, and always up to this length.
/// That covers the time between the last saving and a stop of the node.
const MIN_TOLERANCE_S: i64 = 2 * 3600;
/// A longer step of the clock is always a leap. A day covers a machine that is switched off overnight.
const MAX_TOLERANCE_S: i64 = Time::DAY_S;
/// A leap is remembered for this long, or for the longest `max_age` if that is longer. Until then, setting the clock
/// right undoes it.
const MIN_MEMORY_S: i64 = 30 * Time::DAY_S;
/// An operator who applies the rules vouches for leaps up to this length, so that a monthly job needs no flag.
pub(crate) const ORDINARY_PAUSE_S: i64 = 35 * Time::DAY_S;
/// When there are more leaps than this, the oldest two are merged into one.
const MAX_LEAPS: usize = 64;

/// A stretch of time by which the clock went forward while the node did not see it pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leap {
    /// What the clock said before the leap.
    pub from: Time,
    /// What the clock said after the leap.
    pub to: Time,
}

/// The shortest and longest `max_age` of the rules in force.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ages {
    pub(crate) shortest_s: i64,
    pub(crate) longest_s: i64,
}

/// What the clock said at one moment, and the leaps on the way there, oldest first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Timeline {
    now: Time,
    leaps: Vec<Leap>,
}

/// Notices leaps, by comparing the wall clock with the monotonic clock since the timeline was last saved.
pub(crate) struct ClockWatch {
    store: Arc<Store>,
    saved: Mutex<SavedTimeline>,
}

struct SavedTimeline {
    timeline: Timeline,
    at: Instant,
}

impl Leap {
    pub(crate) fn seconds(self) -> i64 {
        self.to.0 - self.from.0
    }
}

impl fmt::Display for Leap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "expiry by age waits: the clock leapt from {} to {}, or the node was off, and that time is not counted. \
             If the clock is right, run `compeer retention apply --trust-clock`",
            self.from, self.to
        )
    }
}

impl Timeline {
    pub(crate) fn starting(now: Time) -> Self {
        Self { now, leaps: Vec::new() }
    }

    /// The timeline after `watched` has passed by the monotonic clock, when the wall clock says `now`.
    fn advanced(&self, watched: Duration, now: Time, ages: Ages) -> Self {
        let expected = self.now.plus(watched.as_secs() as i64);
        let tolerance_s = (ages.shortest_s / 4).clamp(MIN_TOLERANCE_S, MAX_TOLERANCE_S);
        // Setting the clock back undoes the part of each leap that now lies in the future.
        let earlier = self.leaps.iter().map(|leap| Leap { from: leap.from, to: leap.to.min(now) });
        let all = earlier.chain([Leap { from: expected, to: now }]);
        let mut timeline = Self { now, leaps: all.filter(|leap| leap.seconds() > tolerance_s).collect() };
        let horizon = timeline.ago(ages.longest_s.max(MIN_MEMORY_S));
        timeline.leaps.retain(|leap| leap.to > horizon);
        if timeline.leaps.len() > MAX_LEAPS {
            let oldest = timeline.leaps.remove(0);
            timeline.leaps[0].from = oldest.from;
        }
        timeline
    }

    /// What the clock said that many seconds ago, where leaps do not count as time that has passed.
    pub(crate) fn ago(&self, seconds: i64) -> Time {
        let mut time = self.now.plus(-seconds);
        for leap in self.leaps.iter().rev() {
            if time < leap.to {
                time = time.plus(-leap.seconds());
            }
        }
        time
    }

    /// The time, supposing that every leap was the clock's mistake. Articles' own dates are compared with this.
    pub(crate) fn cautious_now(&self) -> Time {
        self.now.plus(-self.leaps.iter().map(|leap| leap.seconds()).sum::<i64>())
    }

    pub(crate) fn longest_leap(&self) -> Option<Leap> {
        self.leaps.iter().copied().max_by_key(|leap| leap.seconds())
    }

    /// Counts the leaps of up to `max_seconds` as time that has passed.
    pub(crate) fn trust_leaps(&mut self, max_seconds: i64) {
        self.leaps.retain(|leap| leap.seconds() > max_seconds);
    }
}

impl SavedTimeline {
    fn brought_up_to_now(&self, ages: Ages) -> Timeline {
        self.timeline.advanced(self.at.elapsed(), now(), ages)
    }
}

impl ClockWatch {
    /// Goes on from the saved timeline, or else from the time of the last arrival.
    pub(crate) fn open(store: Arc<Store>) -> Result<Self> {
        let last_arrival = store.view(Scope::of(Edition::Raw)).last_change()?;
        let unsaved = Timeline::starting(last_arrival.unwrap_or_else(now));
        let timeline = store.fact(TOPIC, NAME)?.unwrap_or(unsaved);
        Ok(Self { store, saved: Mutex::new(SavedTimeline { timeline, at: Instant::now() }) })
    }

    pub(crate) fn timeline(&self, ages: Ages) -> Timeline {
        self.saved.lock().brought_up_to_now(ages)
    }

    /// Saves the timeline after a new leap, and every hour. Gives the leap, if there is a new one.
    ///
    /// A clock that is behind is not written down at once, since a clock without a battery is soon corrected.
    pub(crate) fn look(&self, ages: Ages) -> Result<Option<Leap>> {
        let mut saved = self.saved.lock();
        let timeline = saved.brought_up_to_now(ages);
        let new_leap = timeline.leaps.last().copied().filter(|leap| leap.from >= saved.timeline.now);
        if new_leap.is_some() || saved.at.elapsed() >= SAVE_EVERY {
            *saved = self.write(timeline)?;
        }
        Ok(new_leap)
    }

    pub(crate) fn save(&self, timeline: Timeline) -> Result<()> {
        let mut saved = self.saved.lock();
        *saved = self.write(timeline)?;
        Ok(())
    }

    fn write(&self, timeline: Timeline) -> Result<SavedTimeline> {
        self.store.change(vec![Change::fact(TOPIC, NAME, Some(&timeline))], now())?;
        Ok(SavedTimeline { timeline, at: Instant::now() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DAY: i64 = Time::DAY_S;
    const START: Time = Time(1_600_000_000);
    const AGES: Ages = Ages { shortest_s: 90 * DAY, longest_s: 90 * DAY };

    fn after(timeline: &Timeline, watched_s: i64, step_s: i64) -> Timeline {
        timeline.advanced(Duration::from_secs(watched_s as u64), timeline.now.plus(watched_s + step_s), AGES)
    }

    #[test]
    fn a_night_counts_and_a_leap_does_not_until_it_is_trusted_or_taken_back() {
        let start = Timeline::starting(START);
        assert_eq!(after(&start, 0, DAY / 2).ago(0), START.plus(DAY / 2));
        let mut leapt = after(&start, 0, 365 * DAY);
        assert_eq!((leapt.ago(90 * DAY), leapt.cautious_now()), (START.plus(-90 * DAY), START));
        assert_eq!(after(&leapt, 60, -365 * DAY), Timeline::starting(START.plus(60)));
        assert_eq!(after(&leapt, 91 * DAY, 0), Timeline::starting(START.plus(456 * DAY)));
        leapt.trust_leaps(ORDINARY_PAUSE_S);
        assert!(leapt.longest_leap().is_some());
        leapt.trust_leaps(i64::MAX);
        assert_eq!(leapt.ago(90 * DAY), START.plus(275 * DAY));
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]
        #[test]
        fn whatever_the_clock_does_nothing_comes_of_age_early(
            steps in prop::collection::vec((0..DAY, prop::sample::select(vec![0, -400, -30, 30, 400])), 1..80),
        ) {
            let mut timeline = Timeline::starting(START);
            // As the store does, an article is stamped with the latest time so far.
            let mut stamps = vec![START];
            for (watched_s, step_days) in steps {
                timeline = after(&timeline, watched_s, step_days * DAY);
                stamps.push(timeline.now.max(stamps[stamps.len() - 1]));
                prop_assert!(timeline.leaps.len() <= MAX_LEAPS);
                prop_assert!(stamps.iter().all(|&stamp| stamp > timeline.ago(90 * DAY)));
            }
        }
    }
}
