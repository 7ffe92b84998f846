//! Divides the articles to be fetched among the members that offer them, so that each article comes only once.
//!
//! An exchange [takes](Assignments::take) an assignment from what it lacks, and requests those articles. It waits while
//! the assignment [is behind](Assignments::is_behind) others, commits them, and [finishes](Assignments::finish).

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use compeer_protocol::{ShortKey, reconcile::Want};

/// How long a member may keep this node waiting for one assignment, before other members may be asked for its articles.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// An assignment is sized to take from one to two times this long, since each costs a round trip.
const TARGET_TIME: Duration = Duration::from_millis(1500);
const FIRST_ARTICLES: usize = 256;
const MAX_ARTICLES: usize = 16_384;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct AssignmentId(u64);

/// The articles that one member has been asked for in one request.
struct Assignment {
    keys: Vec<ShortKey>,
    /// These assignments hold older articles, and so are committed first.
    after: BTreeSet<AssignmentId>,
    /// The same member was asked for that assignment just before. If it lapses, so does this one.
    follows: Option<AssignmentId>,
    is_slow: bool,
    waited: Duration,
    waiting_since: Option<Duration>,
}

impl Assignment {
    fn waited_until(&self, now: Duration) -> Duration {
        self.waited + self.waiting_since.map_or(Duration::ZERO, |since| now.saturating_sub(since))
    }
}

#[derive(Default)]
pub(crate) struct Assignments {
    open: BTreeMap<AssignmentId, Assignment>,
    by_key: HashMap<ShortKey, AssignmentId>,
    last_id: u64,
}

#[derive(Debug, PartialEq)]
pub(crate) enum NextFetch {
    Assigned(AssignmentId, Vec<(Want, ShortKey)>),
    /// All the articles that are still lacking are on their way from other members.
    Wait,
    Done,
}

/// How many articles one member can be asked for at a time.
pub(crate) struct Pace {
    articles: usize,
    /// The member has let an assignment lapse and has not been quick since, so no other assignment waits for its next.
    is_slow: bool,
}

impl Default for Pace {
    fn default() -> Self {
        Self { articles: FIRST_ARTICLES, is_slow: false }
    }
}

impl Pace {
    /// Adjusts to an assignment that took `total_time`, of which `own_time` was not spent waiting for earlier ones.
    pub(crate) fn adjust(&mut self, articles: usize, own_time: Duration, total_time: Duration) {
        self.is_slow = own_time > MAX_WAIT || (self.is_slow && own_time > TARGET_TIME / 4);
        if own_time > 2 * TARGET_TIME {
            self.articles = ((articles as f64 * TARGET_TIME.div_duration_f64(own_time)) as usize).max(1);
        } else if own_time < TARGET_TIME && total_time < 2 * TARGET_TIME {
            let growth = if total_time < TARGET_TIME / 4 { 4 } else { 2 };
            self.articles = self.articles.max(growth * articles).min(MAX_ARTICLES);
        }
    }

    /// The most articles that the next assignment will have.
    pub(crate) fn articles(&self) -> usize {
        self.articles
    }

    /// Whether the member has shown itself quick enough to be asked for more before it has answered.
    pub(crate) fn is_proven(&self) -> bool {
        self.articles > FIRST_ARTICLES && !self.is_slow
    }
}

impl Assignments {
    /// Assigns the first articles in `lacking` that no other member has been asked for, and removes them from it.
    pub(crate) fn take(&mut self, lacking: &mut VecDeque<(Want, ShortKey)>, pace: &Pace, now: Duration) -> NextFetch {
        self.expire(now);
        let mut taken = Vec::new();
        let mut assigned_elsewhere = Vec::new();
        let mut after = BTreeSet::new();
        while taken.len() < pace.articles {
            let Some((want, key)) = lacking.pop_front() else { break };
            if let Some(other) = self.by_key.get(&key) {
                if !self.open[other].is_slow {
                    after.insert(*other);
                }
                assigned_elsewhere.push((want, key));
            } else {
                taken.push((want, key));
            }
        }
        for entry in assigned_elsewhere.into_iter().rev() {
            lacking.push_front(entry);
        }
        if taken.is_empty() {
            return if lacking.is_empty() { NextFetch::Done } else { NextFetch::Wait };
        }
        self.last_id += 1;
        let id = AssignmentId(self.last_id);
        let keys: Vec<_> = taken.iter().map(|&(_, key)| key).collect();
        self.by_key.extend(keys.iter().map(|&key| (key, id)));
        let is_slow = pace.is_slow;
        self.open.insert(
            id,
            Assignment { keys, after, follows: None, is_slow, waited: Duration::ZERO, waiting_since: None },
        );
        NextFetch::Assigned(id, taken)
    }

    /// Notes that a member will answer for one assignment only after another. If that has lapsed, this one lapses too.
    pub(crate) fn queue_behind(&mut self, id: AssignmentId, earlier: AssignmentId) {
        if !self.open.contains_key(&earlier) {
            self.finish(id);
        } else if let Some(assignment) = self.open.get_mut(&id) {
            assignment.follows = Some(earlier);
        }
    }

    /// Whether an assignment with older articles is still open, and so must be committed before this one.
    pub(crate) fn is_behind(&mut self, id: AssignmentId, now: Duration) -> bool {
        self.expire(now);
        self.open.get(&id).is_some_and(|assignment| assignment.after.iter().any(|other| self.open.contains_key(other)))
    }

    /// Starts or stops the clock on an assignment. Only waiting for the member counts, and not this node's own work.
    pub(crate) fn set_waiting(&mut self, id: AssignmentId, is_waiting: bool, now: Duration) {
        if let Some(assignment) = self.open.get_mut(&id) {
            assignment.waited = assignment.waited_until(now);
            assignment.waiting_since = if is_waiting { Some(now) } else { None };
        }
    }

    pub(crate) fn has_lapsed(&self, id: AssignmentId) -> bool {
        !self.open.contains_key(&id)
    }

    /// Ends an assignment. Other members may then be asked for any of its articles that have not come.
    pub(crate) fn finish(&mut self, id: AssignmentId) {
        let Some(assignment) = self.open.remove(&id) else { return };
        for key in assignment.keys {
            self.by_key.remove(&key);
        }
    }

    fn expire(&mut self, now: Duration) {
        let mut lapsed = BTreeSet::new();
        for (&id, assignment) in &self.open {
            let follows_lapsed = assignment.follows.is_some_and(|earlier| lapsed.contains(&earlier));
            if assignment.waited_until(now) > MAX_WAIT || follows_lapsed {
                lapsed.insert(id);
            }
        }
        for id in lapsed {
            self.finish(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TICK: Duration = Duration::from_millis(100);

    struct Holder {
        lacking: VecDeque<(Want, ShortKey)>,
        /// The articles that this holder sends in a tick. With zero it never answers.
        speed: usize,
        pace: Pace,
        /// The assignment in hand, the articles still to come, their first number, and when they began to come.
        assignment: Option<(AssignmentId, VecDeque<ShortKey>, usize, Duration)>,
    }

    /// Gives the articles in the order that they came, repeats included.
    fn backfill(count: u16, speeds: &[usize]) -> Vec<ShortKey> {
        let keys = (0..count).map(|n| ShortKey::from(u128::from(n).to_be_bytes())).map(|key| (Want::Key(key), key));
        let holder =
            |&speed| Holder { lacking: keys.clone().collect(), speed, pace: Pace::default(), assignment: None };
        let mut holders: Vec<_> = speeds.iter().map(holder).collect();
        let mut assignments = Assignments::default();
        let mut came = Vec::new();
        let mut held = BTreeSet::new();
        for now in (0..2000).map(|tick| TICK * tick) {
            for holder in &mut holders {
                let Some((id, left, size, start)) = &mut holder.assignment else {
                    holder.lacking.retain(|(_, key)| !held.contains(key));
                    if let NextFetch::Assigned(id, wants) = assignments.take(&mut holder.lacking, &holder.pace, now) {
                        holder.assignment = Some((id, wants.iter().map(|want| want.1).collect(), wants.len(), now));
                    }
                    continue;
                };
                if assignments.is_behind(*id, now) {
                    *start = now;
                    continue;
                }
                assignments.set_waiting(*id, true, now);
                for key in left.drain(..holder.speed.min(left.len())) {
                    came.push(key);
                    held.insert(key);
                }
                if left.is_empty() {
                    holder.pace.adjust(*size, now - *start, now - *start);
                    assignments.finish(*id);
                    holder.assignment = None;
                }
            }
        }
        assert_eq!(held.len(), usize::from(count));
        came
    }

    #[test]
    fn what_was_asked_ahead_lapses_with_the_assignment_before_it() {
        let keys = (0..1000u128).map(|n| ShortKey::from(n.to_be_bytes()));
        let mut lacking = keys.map(|key| (Want::Key(key), key)).collect();
        let mut assignments = Assignments::default();
        let [first, ahead, of_another] = [(); 3].map(|()| {
            let NextFetch::Assigned(id, _) = assignments.take(&mut lacking, &Pace::default(), Duration::ZERO) else {
                panic!("nothing was assigned")
            };
            id
        });
        assignments.queue_behind(ahead, first);
        assignments.set_waiting(first, true, Duration::ZERO);
        assignments.expire(MAX_WAIT + TICK);
        assert_eq!([first, ahead, of_another].map(|id| assignments.has_lapsed(id)), [true, true, false]);
    }

    proptest! {
        #![proptest_config(crate::seeded(30))]

        #[test]
        fn sound_holders_send_each_article_once_and_in_order(speeds in prop::collection::vec(20..500usize, 1..5)) {
            prop_assert!(backfill(5000, &speeds).is_sorted_by(|a, b| a < b));
        }

        #[test]
        fn a_dead_or_slow_holder_costs_one_assignment(bad in 0..3usize, place in 0..3usize) {
            let mut speeds = [200; 3];
            speeds[place] = bad;
            prop_assert!(backfill(20_000, &speeds).len() <= 20_000 + FIRST_ARTICLES);
        }
    }
}
