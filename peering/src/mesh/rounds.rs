//! When to visit members besides following those with a link. It has no socket and reads no clock.
//!
//! Links carry only what each node on the way wants, so they can miss an article. Visits make sure of it. They are
//! spaced by the size of the federation, so that a member with news is not called by all at once.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
    time::Duration,
};

use compeer_protocol::mesh::NodeId;

/// Between visits that nothing calls for. They repair whatever links and gossip have missed.
const ROUTINE: Duration = Duration::from_secs(600);
/// For each member: between visits that are due, when links probably bring it all anyway, and when they do not.
const COVERED_PAUSE: Duration = Duration::from_millis(250);
const UNCOVERED_PAUSE: Duration = Duration::from_millis(10);

/// Why a member is visited.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Errand {
    /// It has said that it has news.
    News,
    /// Anybody may have news.
    Sweep,
    /// It is its turn, linked or not.
    Routine,
}

pub(super) struct Rounds {
    /// Each with what it is owed a visit for.
    members: BTreeMap<NodeId, Option<Errand>>,
    /// Those with news, then those of a sweep. Some may have had their visit since.
    queues: [VecDeque<NodeId>; 2],
    /// The last one of the routine round.
    cursor: NodeId,
    last_visit: Duration,
    last_routine: Duration,
}

impl Rounds {
    pub(super) fn new(own: NodeId) -> Self {
        let (members, queues, last_visit, last_routine) = Default::default();
        Self { members, queues, cursor: own, last_visit, last_routine }
    }

    pub(super) fn set_members(&mut self, members: impl Iterator<Item = NodeId>) {
        self.members = members.map(|node| (node, self.members.get(&node).copied().flatten())).collect();
    }

    /// Gives whether that changes when to [`poll`](Self::poll).
    pub(super) fn handle_news(&mut self, node: NodeId) -> bool {
        let was_idle = self.is_idle();
        if self.members.get_mut(&node).is_some_and(|owed| owed.replace(Errand::News) != Some(Errand::News)) {
            self.queues[0].push_back(node);
        }
        was_idle
    }

    /// News has been missed, and any member may hold it.
    pub(super) fn sweep(&mut self) {
        self.members.values_mut().for_each(|owed| *owed = owed.or(Some(Errand::Sweep)));
        self.queues[1] = self.round().collect();
    }

    fn is_idle(&self) -> bool {
        self.queues.iter().all(VecDeque::is_empty)
    }

    /// Every node starts it elsewhere.
    fn round(&self) -> impl Iterator<Item = NodeId> {
        let later = self.members.range((Bound::Excluded(self.cursor), Bound::Unbounded));
        later.chain(self.members.range(..=self.cursor)).map(|(&node, _)| node)
    }

    /// Gives whom to visit now, or else when to ask again.
    pub(super) fn poll(
        &mut self,
        is_linked: impl Fn(NodeId) -> bool,
        is_covered: bool,
        now: Duration,
    ) -> Result<(NodeId, Errand), Duration> {
        if now >= self.last_routine + ROUTINE {
            let next = self.round().next();
            (self.last_routine, self.cursor) = (now, next.unwrap_or(self.cursor));
            if let Some(node) = next {
                return Ok((node, Errand::Routine));
            }
        }
        let pause = if is_covered { COVERED_PAUSE } else { UNCOVERED_PAUSE } * self.members.len() as u32;
        let (time, routine) = (self.last_visit + pause.min(ROUTINE), self.last_routine + ROUTINE);
        if now < time {
            return Err(if self.is_idle() { routine } else { time.min(routine) });
        }
        while let Some(node) = self.queues.iter_mut().find_map(VecDeque::pop_front) {
            if let Some(errand) = self.members.get_mut(&node).and_then(Option::take).filter(|_| !is_linked(node)) {
                self.last_visit = now;
                return Ok((node, errand));
            }
        }
        Err(routine)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn each_unlinked_member_is_visited_once_those_with_news_first_and_then_all_in_turn(
            members in prop::collection::btree_set(1..60u8, 0..40),
            news in prop::collection::vec(1..60u8, 0..9),
        ) {
            let (id, is_linked) = (|&n: &u8| NodeId::from([n; 32]), |node: NodeId| node.as_bytes()[0].is_multiple_of(3));
            let (mut rounds, mut now, mut visits) = (Rounds::new(id(&30)), Duration::ZERO, Vec::new());
            rounds.set_members(members.iter().map(id));
            rounds.sweep();
            news.iter().for_each(|n| _ = rounds.handle_news(id(n)));
            while now <= ROUTINE * members.len() as u32 {
                match rounds.poll(is_linked, true, now) {
                    Ok(visit) => visits.push(visit),
                    Err(time) => now = time,
                }
            }
            let unlinked = |all: &mut dyn Iterator<Item = &u8>| all.map(id).filter(|&node| !is_linked(node)).collect::<BTreeSet<_>>();
            let (first, all) = (unlinked(&mut news.iter().filter(|n| members.contains(n))), unlinked(&mut members.iter()));
            prop_assert_eq!(visits.len(), all.len() + members.len());
            prop_assert!(visits[..first.len()].iter().all(|(node, errand)| *errand == Errand::News && first.contains(node)));
            let (due, routine) = visits.split_at(all.len());
            prop_assert_eq!(due.iter().map(|visit| visit.0).collect::<BTreeSet<_>>(), all);
            prop_assert_eq!(routine.iter().map(|visit| visit.0).collect::<BTreeSet<_>>(), members.iter().map(id).collect());
        }
    }

    #[test]
    fn constant_news_does_not_hold_up_the_routine() {
        let (mut rounds, busy) = (Rounds::new([0; 32].into()), NodeId::from([1; 32]));
        rounds.set_members([busy].into_iter());
        let mut visit = |second| {
            rounds.handle_news(busy);
            rounds.poll(|_| false, true, Duration::from_secs(second)).unwrap().1
        };
        assert_eq!((1..=1200).filter(|&second| visit(second) == Errand::Routine).count(), 2);
    }
}
