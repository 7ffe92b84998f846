//! Deals out the articles to be fetched among the members that offer them, so that each comes once.
//!
//! An exchange [takes](Shares::take) a share of what it lacks, requests it, waits while the share
//! [is behind](Shares::is_behind) others, commits it, and [returns](Shares::finish) it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    io,
    time::Duration,
};

use compeer_protocol::{ShortKey, reconcile::Want};

/// How long a member may keep this node waiting for one share, before others may fetch it.
const PATIENCE: Duration = Duration::from_secs(5);
/// A share is sized to take from one to two times this, since each costs a round trip.
const AIM: Duration = Duration::from_millis(1500);
const FIRST_SHARE: usize = 256;
const MAX_SHARE: usize = 16_384;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ShareId(u64);

struct Share {
    keys: Vec<ShortKey>,
    /// Those that hold older articles, and so commit first.
    after: BTreeSet<ShareId>,
    is_slow: bool,
    waited: Duration,
    waiting_since: Option<Duration>,
}

#[derive(Default)]
pub(super) struct Shares {
    shares: BTreeMap<ShareId, Share>,
    owners: HashMap<ShortKey, ShareId>,
    count: u64,
}

#[derive(Debug, PartialEq)]
pub(super) enum Next {
    Fetch(ShareId, Vec<(Want, ShortKey)>),
    /// All that is left is on its way from others.
    Wait,
    Done,
}

/// How much one member can be asked for at a time.
pub(super) struct Pace {
    articles: usize,
    /// Its last share lapsed, so nobody waits for its next.
    is_slow: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { articles: FIRST_SHARE, is_slow: false }
    }
}

impl Pace {
    /// A share has taken `in_all`, of which `own` was not spent behind others.
    pub(super) fn note(&mut self, articles: usize, own: Duration, in_all: Duration) {
        self.is_slow = own > PATIENCE || self.is_slow && own > AIM / 4;
        if own > 2 * AIM {
            self.articles = ((articles as f64 * AIM.div_duration_f64(own)) as usize).max(1);
        } else if own < AIM && in_all < 2 * AIM && articles == self.articles {
            self.articles = (2 * articles).min(MAX_SHARE);
        }
    }
}

impl Shares {
    /// Takes from `lacking` the first that nobody else is fetching, and drops those that have come meanwhile.
    pub(super) fn take(
        &mut self,
        lacking: &mut VecDeque<(Want, ShortKey)>,
        pace: &Pace,
        knows: impl Fn(ShortKey) -> io::Result<bool>,
        now: Duration,
    ) -> io::Result<Next> {
        self.expire(now);
        let (mut taken, mut passed, mut after) = (Vec::new(), Vec::new(), BTreeSet::new());
        while let Some((want, key)) = lacking.pop_front_if(|_| taken.len() < pace.articles) {
            if let Some(owner) = self.owners.get(&key) {
                after.extend(Some(*owner).filter(|owner| !self.shares[owner].is_slow));
                passed.push((want, key));
            } else if !knows(key)? {
                taken.push((want, key));
            }
        }
        passed.into_iter().rev().for_each(|entry| lacking.push_front(entry));
        if taken.is_empty() {
            return Ok(if lacking.is_empty() { Next::Done } else { Next::Wait });
        }
        self.count += 1;
        let (id, keys) = (ShareId(self.count), taken.iter().map(|&(_, key)| key).collect::<Vec<_>>());
        self.owners.extend(keys.iter().map(|&key| (key, id)));
        self.shares
            .insert(id, Share { keys, after, is_slow: pace.is_slow, waited: Duration::ZERO, waiting_since: None });
        Ok(Next::Fetch(id, taken))
    }

    pub(super) fn is_behind(&mut self, id: ShareId, now: Duration) -> bool {
        self.expire(now);
        self.shares.get(&id).is_some_and(|share| share.after.iter().any(|other| self.shares.contains_key(other)))
    }

    /// Only time spent waiting for the member counts against it, and not this node's own work.
    pub(super) fn set_waiting(&mut self, id: ShareId, is_waiting: bool, now: Duration) {
        if let Some(share) = self.shares.get_mut(&id) {
            share.waited = share.waited_until(now);
            share.waiting_since = is_waiting.then_some(now);
        }
    }

    pub(super) fn has_lapsed(&self, id: ShareId) -> bool {
        !self.shares.contains_key(&id)
    }

    /// Whatever of it has not come is free for others.
    pub(super) fn finish(&mut self, id: ShareId) {
        self.shares.remove(&id).into_iter().flat_map(|share| share.keys).for_each(|key| _ = self.owners.remove(&key));
    }

    fn expire(&mut self, now: Duration) {
        let lapsed = self.shares.extract_if(.., |_, share| share.waited_until(now) > PATIENCE);
        lapsed.flat_map(|(_, share)| share.keys).for_each(|key| _ = self.owners.remove(&key));
    }
}

impl Share {
    fn waited_until(&self, now: Duration) -> Duration {
        self.waited + self.waiting_since.map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TICK: Duration = Duration::from_millis(100);

    struct Holder {
        lacking: VecDeque<(Want, ShortKey)>,
        /// Articles in a tick. With none it never answers.
        speed: usize,
        pace: Pace,
        share: Option<(ShareId, VecDeque<ShortKey>, usize, Duration)>,
    }

    /// Gives the articles in the order that they came, repeats included.
    fn backfill(count: u16, speeds: &[usize]) -> Vec<ShortKey> {
        let keys = (0..count).map(|n| ShortKey::from(u128::from(n).to_be_bytes())).map(|key| (Want::Key(key), key));
        let holder = |&speed| Holder { lacking: keys.clone().collect(), speed, pace: Pace::default(), share: None };
        let mut holders: Vec<_> = speeds.iter().map(holder).collect();
        let (mut shares, mut came, mut held) = (Shares::default(), Vec::new(), BTreeSet::new());
        for now in (0..2000).map(|tick| TICK * tick) {
            for holder in &mut holders {
                let Some((id, left, size, start)) = &mut holder.share else {
                    let next = shares.take(&mut holder.lacking, &holder.pace, |key| Ok(held.contains(&key)), now);
                    if let Next::Fetch(id, wants) = next.unwrap() {
                        holder.share = Some((id, wants.iter().map(|want| want.1).collect(), wants.len(), now));
                    }
                    continue;
                };
                if shares.is_behind(*id, now) {
                    *start = now;
                    continue;
                }
                shares.set_waiting(*id, true, now);
                for key in left.drain(..holder.speed.min(left.len())) {
                    came.push(key);
                    held.insert(key);
                }
                if left.is_empty() {
                    holder.pace.note(*size, now - *start, now - *start);
                    shares.finish(*id);
                    holder.share = None;
                }
            }
        }
        assert_eq!(held.len(), usize::from(count));
        came
    }

    proptest! {
        #![proptest_config(crate::seeded(30))]

        #[test]
        fn sound_holders_send_each_article_once_and_in_order(speeds in prop::collection::vec(20..500usize, 1..5)) {
            prop_assert!(backfill(5000, &speeds).is_sorted_by(|a, b| a < b));
        }

        #[test]
        fn a_dead_or_slow_holder_costs_one_share(bad in 0..3usize, place in 0..3usize) {
            let mut speeds = [200; 3];
            speeds[place] = bad;
            prop_assert!(backfill(20_000, &speeds).len() <= 20_000 + FIRST_SHARE);
        }
    }
}
