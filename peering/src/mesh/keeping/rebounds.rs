//! Slows down the shedding of a shard that keeps being dealt back to this node.
//!
//! A shard's size is estimated from its largest holding. So fetching a shard can show that it is too large for this node,
//! and shedding it can hide that again. Without a pause, the node would do both in turn for ever.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use compeer_protocol::keeping::Shard;
use tokio::time::Instant;

const FIRST_PAUSE: Duration = Duration::from_secs(10);
const GROWTH: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(86_400);
/// A shard that has not been shed for this long starts afresh.
const MEMORY: Duration = LONGEST_PAUSE.saturating_mul(2);

struct LastShedding {
    time: Instant,
    /// Every shard that the shed articles are in. A cross-post is fetched again if any of its shards is dealt back.
    touched: BTreeSet<Shard>,
    /// How long after `time` the shard may be shed again, if it has been dealt back meanwhile.
    pause: Duration,
    is_dealt_back: bool,
}

#[derive(Default)]
pub(super) struct Rebounds(BTreeMap<Shard, LastShedding>);

impl Rebounds {
    pub(super) fn note_shed(&mut self, shard: Shard, touched: BTreeSet<Shard>, now: Instant) {
        let (pause, touched) = match self.0.get(&shard) {
            Some(last) if last.is_dealt_back => (LONGEST_PAUSE.min(last.pause * GROWTH), touched),
            Some(last) => (last.pause, &last.touched | &touched),
            None => (FIRST_PAUSE, touched),
        };
        self.0.insert(shard, LastShedding { time: now, touched, pause, is_dealt_back: false });
    }

    pub(super) fn note_deal(&mut self, is_own: impl Fn(&Shard) -> bool, now: Instant) {
        self.0.retain(|_, last| now < last.time + MEMORY);
        for last in self.0.values_mut() {
            last.is_dealt_back |= last.touched.iter().any(&is_own);
        }
    }

    /// Until when a shard must stay. Gives `None` unless it has been dealt back since it was last shed.
    pub(super) fn held_until(&self, shard: Shard) -> Option<Instant> {
        self.0.get(&shard).filter(|last| last.is_dealt_back).map(|last| last.time + last.pause)
    }
}

#[cfg(test)]
mod tests {
    use compeer_protocol::keeping::{Band, Year};

    use super::*;

    fn shard_of(band: u8) -> Shard {
        Shard { year: Year::try_from(1999).unwrap(), band: Band(band) }
    }

    #[test]
    fn a_shard_waits_once_if_its_cross_posts_are_dealt_back_with_another() {
        let [shard, other] = [7, 8].map(shard_of);
        let mut rebounds = Rebounds::default();
        let now = Instant::now();
        rebounds.note_shed(shard, [shard, other].into(), now);
        rebounds.note_shed(shard, [shard].into(), now);
        rebounds.note_deal(|&dealt| dealt == other, now);
        assert_eq!(rebounds.held_until(shard), Some(now + FIRST_PAUSE));

        rebounds.note_shed(shard, [shard].into(), now);
        rebounds.note_deal(|&dealt| dealt == other, now);
        assert_eq!(rebounds.held_until(shard), None);
    }

    #[test]
    fn only_a_shard_that_is_dealt_back_waits_and_each_time_for_longer() {
        let shard = shard_of(7);
        let mut rebounds = Rebounds::default();
        let mut now = Instant::now();
        let mut pauses_s = Vec::new();
        for _ in 0..3 {
            rebounds.note_shed(shard, [shard].into(), now);
            rebounds.note_deal(|_| false, now);
            assert_eq!(rebounds.held_until(shard), None);
            rebounds.note_shed(shard, [shard].into(), now);
            rebounds.note_deal(|_| true, now);
            rebounds.note_deal(|_| false, now);
            let until = rebounds.held_until(shard).unwrap();
            pauses_s.push((until - now).as_secs());
            now = until;
        }
        assert_eq!(pauses_s, [10, 40, 160]);
        rebounds.note_deal(|_| true, now + MEMORY);
        assert_eq!(rebounds.held_until(shard), None);
    }
}
