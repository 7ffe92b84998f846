//! Decides when to call each member, to learn what it holds and whether it is still there. It reads no clock.
//!
//! Each member is called at least twice in a grace period. Calls for which there is no hurry are spaced by the size of
//! the federation, so that a large one is not kept busy by them.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use compeer_protocol::mesh::NodeId;

/// The least time between two calls to one member.
const LEAST_PAUSE: Duration = Duration::from_millis(500);
/// A member can be called without hurry this often in a row, before the calls are spaced by [`Pace::per_member`].
const CALLS_IN_A_BURST: u32 = 8;

/// How often members are called.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pace {
    /// The time between routine calls to one member.
    routine: Duration,
    /// The time between any two calls without hurry.
    overall: Duration,
    /// The time between calls without hurry to one member, in the long run.
    per_member: Duration,
}

impl Pace {
    /// A federation in which nobody has pledged only remembers what the members hold, and so calls seldom.
    pub(crate) fn new(members: usize, grace: Duration, has_pledges: bool) -> Self {
        let overall = Self::between_calls(members);
        let members = members.max(1) as u32;
        let routine = (grace / 2).max(LEAST_PAUSE);
        if has_pledges {
            Self { routine, overall: overall.min(routine / members), per_member: Duration::from_secs(2) }
        } else {
            Self { routine, overall, per_member: Duration::from_secs(300) }
        }
    }

    /// The time between any two calls without hurry, in a federation without pledges.
    pub(super) fn between_calls(members: usize) -> Duration {
        Duration::from_millis(members.max(1).pow(2) as u64)
    }
}

#[derive(Default)]
struct Callee {
    due: Option<Duration>,
    /// Whether the call that is due has no reason but the time since the last.
    is_routine: bool,
    not_before: Duration,
    /// The time by which the calls without hurry so far would have been made, had they been evenly spaced.
    spaced_until: Duration,
}

#[derive(Default)]
pub(crate) struct CallPlan {
    pace: Pace,
    callees: BTreeMap<NodeId, Callee>,
    queue: BTreeSet<(Duration, NodeId)>,
    next_unhurried: Duration,
}

impl CallPlan {
    /// Sets the members, in the order in which new ones are to be called.
    pub(crate) fn set_members(&mut self, members: &[NodeId], pace: Pace, now: Duration) {
        let is_quicker = pace.routine < self.pace.routine || pace.per_member < self.pace.per_member;
        self.pace = pace;
        let current = BTreeSet::from_iter(members);
        self.callees.retain(|node, _| current.contains(node));
        self.queue.retain(|(_, node)| current.contains(node));
        if is_quicker {
            self.next_unhurried = now;
        }
        for &node in members {
            if is_quicker || !self.callees.contains_key(&node) {
                self.callees.entry(node).or_default().spaced_until = Duration::ZERO;
                self.call_without_hurry(node, now);
            }
        }
    }

    pub(crate) fn call_soon(&mut self, node: NodeId, now: Duration) {
        self.bring_forward(node, now, false);
    }

    pub(crate) fn call_without_hurry(&mut self, node: NodeId, now: Duration) {
        let Pace { overall, per_member, .. } = self.pace;
        let Some(callee) = self.callees.get_mut(&node) else { return };
        let slot = self.next_unhurried.max(now);
        let time = slot.max(callee.spaced_until.saturating_sub(per_member * CALLS_IN_A_BURST)).max(callee.not_before);
        if callee.due.is_some_and(|due| due <= time) {
            callee.is_routine = false;
            return;
        }
        callee.spaced_until = callee.spaced_until.max(now) + per_member;
        self.next_unhurried = slot + overall;
        self.bring_forward(node, time, false);
    }

    pub(crate) fn call_all_without_hurry(&mut self, now: Duration) {
        for node in Vec::from_iter(self.callees.keys().copied()) {
            self.call_without_hurry(node, now);
        }
    }

    /// Notes that a member has answered, and is not to be called again for `rest`.
    pub(crate) fn handle_answer(&mut self, node: NodeId, rest: Duration, now: Duration) {
        if let Some(callee) = self.callees.get_mut(&node) {
            callee.not_before = callee.not_before.max(now + rest);
        }
        self.bring_forward(node, now + self.pace.routine, true);
    }

    /// Notes that a member has not answered for `away`. One call falls on the end of the grace period.
    pub(crate) fn handle_silence(&mut self, node: NodeId, away: Duration, grace: Duration, now: Duration) {
        let pause = (away / 2).min(self.pace.routine);
        let until_gone = if away < grace { grace - away } else { Duration::MAX };
        self.bring_forward(node, now + pause.min(until_gone), false);
    }

    /// Notes that a member has called, and has nothing new. That does as well as a routine call.
    pub(crate) fn handle_unchanged(&mut self, node: NodeId, now: Duration) {
        if let Some(callee) = self.callees.get_mut(&node).filter(|callee| callee.is_routine)
            && let Some(due) = callee.due.take()
        {
            self.queue.remove(&(due, node));
            self.bring_forward(node, now + self.pace.routine, true);
        }
    }

    /// Gives a member to call now, or else the time at which the next is due.
    pub(crate) fn poll(&mut self, now: Duration) -> Result<NodeId, Duration> {
        let &(due, node) = self.queue.first().ok_or(Duration::MAX)?;
        if due > now {
            return Err(due);
        }
        self.queue.pop_first();
        if let Some(callee) = self.callees.get_mut(&node) {
            callee.due = None;
            callee.not_before = now + LEAST_PAUSE;
        }
        Ok(node)
    }

    fn bring_forward(&mut self, node: NodeId, time: Duration, is_routine: bool) {
        let Some(callee) = self.callees.get_mut(&node) else { return };
        let time = time.max(callee.not_before);
        callee.is_routine = is_routine && (callee.is_routine || callee.due.is_none());
        if callee.due.is_some_and(|due| due <= time) {
            return;
        }
        if let Some(due) = callee.due.replace(time) {
            self.queue.remove(&(due, node));
        }
        self.queue.insert((time, node));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const GRACE: Duration = Duration::from_secs(100);
    const TICK: Duration = Duration::from_millis(100);

    proptest! {
        #![proptest_config(crate::seeded(100))]

        /// Each event is a tick, a member, and what happens with it. Member 0 never answers.
        #[test]
        fn whatever_happens_each_member_is_called_often_enough_and_not_too_often(
            events in prop::collection::vec((0..3000u32, 0..4usize, 0..3u8), 0..200),
        ) {
            let members = [0, 1, 2, 3].map(|number| NodeId::from([number; 32]));
            let mut plan = CallPlan::default();
            plan.set_members(&members, Pace::new(members.len(), GRACE, true), Duration::ZERO);
            let mut calls = BTreeMap::<NodeId, Vec<Duration>>::new();
            let mut last_heard = BTreeMap::new();
            for now in (0..3000).map(|tick| TICK * tick) {
                for &(_, member, event) in events.iter().filter(|&&(tick, ..)| TICK * tick == now) {
                    match event {
                        0 => plan.call_soon(members[member], now),
                        1 => plan.call_without_hurry(members[member], now),
                        _ => {
                            plan.handle_unchanged(members[member], now);
                            last_heard.insert(members[member], now);
                        }
                    }
                }
                while let Ok(node) = plan.poll(now) {
                    let earlier = calls.entry(node).or_default();
                    prop_assert!(earlier.last().is_none_or(|&last| now - last >= LEAST_PAUSE));
                    earlier.push(now);
                    last_heard.insert(node, now);
                    if node == members[0] {
                        plan.handle_silence(node, now - earlier[0], GRACE, now);
                    } else {
                        plan.handle_answer(node, Duration::ZERO, now);
                    }
                }
                for node in members {
                    prop_assert!(now - last_heard.get(&node).copied().unwrap_or_default() <= GRACE / 2 + TICK);
                }
            }
            let silent = &calls[&members[0]];
            prop_assert!(silent.iter().any(|&call| (GRACE..=GRACE + LEAST_PAUSE).contains(&(call - silent[0]))));
        }
    }
}
