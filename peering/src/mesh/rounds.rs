//! When to visit members that this node has no link with. It has no socket and reads no clock.
//!
//! Links carry only what each node on the way wants, so they can miss an article. Visits make sure of it. They are
//! spaced by the size of the federation, so that a member with news is not called by all at once.

use std::{
    collections::{BTreeSet, VecDeque},
    ops::Bound,
    time::Duration,
};

use compeer_protocol::mesh::NodeId;

/// Between visits when nothing is known to be missing.
const ROUTINE: Duration = Duration::from_secs(600);
/// For each member: between visits that are due, when links probably bring it all anyway, and when they do not.
const COVERED_PAUSE: Duration = Duration::from_millis(250);
const UNCOVERED_PAUSE: Duration = Duration::from_millis(10);

pub(super) struct Rounds {
    members: BTreeSet<NodeId>,
    /// Those that are known to have news.
    due: VecDeque<NodeId>,
    /// The last one of the round.
    cursor: NodeId,
    /// How many more of the round are due, since anybody may have news.
    sweep: usize,
    last_visit: Duration,
}

impl Rounds {
    pub(super) fn new(own: NodeId) -> Self {
        Self { members: BTreeSet::new(), due: VecDeque::new(), cursor: own, sweep: 0, last_visit: Duration::ZERO }
    }

    pub(super) fn set_members(&mut self, members: BTreeSet<NodeId>) {
        self.due.retain(|node| members.contains(node));
        self.members = members;
    }

    pub(super) fn handle_news(&mut self, node: NodeId) {
        if self.members.contains(&node) && !self.due.contains(&node) {
            self.due.push_back(node);
        }
    }

    /// News has been missed, and any member may hold it.
    pub(super) fn sweep(&mut self) {
        self.sweep = self.members.len();
    }

    /// Gives whom to visit now, with whether it has said that it has news; or else when to ask again.
    pub(super) fn poll(
        &mut self,
        is_linked: impl Fn(NodeId) -> bool,
        is_covered: bool,
        now: Duration,
    ) -> Result<(NodeId, bool), Duration> {
        let pause = if is_covered { COVERED_PAUSE } else { UNCOVERED_PAUSE } * self.members.len() as u32;
        let is_routine = self.due.is_empty() && self.sweep == 0;
        let time = self.last_visit + if is_routine { ROUTINE } else { pause.min(ROUTINE) };
        if now < time {
            return Err(time);
        }
        self.last_visit = now;
        while let Some(node) = self.due.pop_front() {
            if !is_linked(node) {
                return Ok((node, true));
            }
        }
        for _ in 0..if is_routine { self.members.len() } else { self.sweep } {
            let next =
                self.members.range((Bound::Excluded(self.cursor), Bound::Unbounded)).next().or(self.members.first());
            (self.cursor, self.sweep) = (next.copied().unwrap_or(self.cursor), self.sweep.saturating_sub(1));
            if next.is_some() && !is_linked(self.cursor) {
                return Ok((self.cursor, false));
            }
        }
        Err(now + ROUTINE)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn a_sweep_visits_each_unlinked_member_after_those_with_news_and_then_things_go_quiet(
            members in prop::collection::btree_set(1..60u8, 0..40),
            news in prop::collection::vec(1..60u8, 0..9),
        ) {
            let (id, is_linked) = (|&n: &u8| NodeId::from([n; 32]), |node: NodeId| node.as_bytes()[0].is_multiple_of(3));
            let (mut rounds, mut now, mut visits) = (Rounds::new(id(&30)), Duration::ZERO, Vec::new());
            rounds.set_members(members.iter().map(id).collect());
            rounds.sweep();
            news.iter().for_each(|n| rounds.handle_news(id(n)));
            while now < ROUTINE {
                match rounds.poll(is_linked, true, now) {
                    Ok(visit) => visits.push(visit),
                    Err(time) => now = time,
                }
            }
            let unlinked = |all: &mut dyn Iterator<Item = &u8>| all.map(id).filter(|&node| !is_linked(node)).collect::<BTreeSet<_>>();
            let (first, then) = (unlinked(&mut news.iter().filter(|n| members.contains(n))), unlinked(&mut members.iter()));
            prop_assert_eq!(visits.len(), first.len() + then.len());
            prop_assert!(visits[..first.len()].iter().all(|(node, has_news)| *has_news && first.contains(node)));
            prop_assert_eq!(visits[first.len()..].iter().map(|visit| visit.0).collect::<BTreeSet<_>>(), then);
        }
    }
}
