//! Decides when to visit a member, which is to pull from it once without a link. It uses no socket and reads no clock.
//!
//! Links carry only what each node on the way wants, so they can miss an article. Visits make sure of it. They are
//! spaced by the size of the federation, so that a member with news is not called by all the others at once.

use std::{
    collections::{BTreeMap, VecDeque},
    ops::Bound,
    time::Duration,
};

use compeer_protocol::mesh::NodeId;

/// The time between routine visits, which repair whatever links and gossip have missed.
const ROUTINE_INTERVAL: Duration = Duration::from_secs(600);
/// The time between routine visits of a linked node that wants no articles. Those visits only trade notices, which
/// its links would miss if a few members were linked only with each other.
const NOTICES_ONLY_INTERVAL: Duration = Duration::from_secs(3600);
/// The pause between two owed visits, for each member of the federation, while links probably bring everything anyway.
const PAUSE_WHEN_COVERED: Duration = Duration::from_millis(250);
/// The pause between two owed visits, for each member of the federation, while links do not bring everything.
const PAUSE_WHEN_UNCOVERED: Duration = Duration::from_millis(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum VisitReason {
    /// The member has said that it has news.
    News,
    /// News has been missed, and any member may hold it.
    Sweep,
    /// The member is next in the routine round, whether or not there is a link with it.
    Routine,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum NextVisit {
    Now(NodeId, VisitReason),
    NotBefore(Duration),
}

pub(crate) struct VisitPlan {
    /// Every member, each with the reason why it is owed a visit, if it is.
    owed: BTreeMap<NodeId, Option<VisitReason>>,
    /// These members are visited before those in `sweep_queue`. A member in either queue may have had its visit since.
    news_queue: VecDeque<NodeId>,
    sweep_queue: VecDeque<NodeId>,
    /// The member that had the last routine visit. It starts as this node's key, so that every node starts elsewhere.
    last_in_round: NodeId,
    last_owed_visit_at: Duration,
    last_routine_at: Duration,
    wants_articles: bool,
}

impl VisitPlan {
    pub(crate) fn new(own: NodeId) -> Self {
        Self {
            owed: BTreeMap::new(),
            news_queue: VecDeque::new(),
            sweep_queue: VecDeque::new(),
            last_in_round: own,
            last_owed_visit_at: Duration::ZERO,
            last_routine_at: Duration::ZERO,
            wants_articles: true,
        }
    }

    pub(crate) fn set_members(&mut self, members: impl Iterator<Item = NodeId>) {
        self.owed = members.map(|node| (node, self.owed.get(&node).copied().flatten())).collect();
    }

    pub(crate) fn set_wants_articles(&mut self, wants_articles: bool) {
        self.wants_articles = wants_articles;
    }

    /// Notes that a member has news. Gives whether that may bring the next visit forward.
    pub(crate) fn handle_news(&mut self, node: NodeId) -> bool {
        let was_idle = self.is_idle();
        if let Some(reason) = self.owed.get_mut(&node)
            && *reason != Some(VisitReason::News)
        {
            *reason = Some(VisitReason::News);
            self.news_queue.push_back(node);
        }
        was_idle
    }

    /// Plans a visit to every member, because news has been missed and any of them may hold it.
    pub(crate) fn sweep(&mut self) {
        for reason in self.owed.values_mut() {
            reason.get_or_insert(VisitReason::Sweep);
        }
        self.sweep_queue = self.round().collect();
    }

    fn is_idle(&self) -> bool {
        self.news_queue.is_empty() && self.sweep_queue.is_empty()
    }

    /// All members in the order of their keys, starting after the one that had the last routine visit.
    fn round(&self) -> impl Iterator<Item = NodeId> {
        let later = self.owed.range((Bound::Excluded(self.last_in_round), Bound::Unbounded));
        later.chain(self.owed.range(..=self.last_in_round)).map(|(&node, _)| node)
    }

    fn pop_queued(&mut self) -> Option<NodeId> {
        if self.news_queue.is_empty() { self.sweep_queue.pop_front() } else { self.news_queue.pop_front() }
    }

    /// `is_covered` says whether all the articles that this node wants can be expected over its links.
    pub(crate) fn poll(&mut self, is_linked: impl Fn(NodeId) -> bool, is_covered: bool, now: Duration) -> NextVisit {
        let interval = if is_covered && !self.wants_articles { NOTICES_ONLY_INTERVAL } else { ROUTINE_INTERVAL };
        if now >= self.last_routine_at + interval {
            self.last_routine_at = now;
            let next = self.round().next();
            if let Some(node) = next {
                self.last_in_round = node;
                return NextVisit::Now(node, VisitReason::Routine);
            }
        }
        let pause_per_member = if is_covered { PAUSE_WHEN_COVERED } else { PAUSE_WHEN_UNCOVERED };
        let pause = ROUTINE_INTERVAL.min(pause_per_member * self.owed.len() as u32);
        let pause_ends = self.last_owed_visit_at + pause;
        let next_routine = self.last_routine_at + interval;
        if now < pause_ends {
            return NextVisit::NotBefore(if self.is_idle() { next_routine } else { pause_ends.min(next_routine) });
        }
        while let Some(node) = self.pop_queued() {
            let Some(owed) = self.owed.get_mut(&node) else { continue };
            let Some(reason) = owed.take() else { continue };
            if !is_linked(node) {
                self.last_owed_visit_at = now;
                return NextVisit::Now(node, reason);
            }
        }
        NextVisit::NotBefore(next_routine)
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
            let id = |&n: &u8| NodeId::from([n; 32]);
            let is_linked = |node: NodeId| node.as_bytes()[0].is_multiple_of(3);
            let mut plan = VisitPlan::new(id(&30));
            let mut now = Duration::ZERO;
            let mut visits = Vec::new();
            plan.set_members(members.iter().map(id));
            plan.sweep();
            for n in &news {
                plan.handle_news(id(n));
            }
            while now <= ROUTINE_INTERVAL * members.len() as u32 {
                match plan.poll(is_linked, true, now) {
                    NextVisit::Now(node, reason) => visits.push((node, reason)),
                    NextVisit::NotBefore(time) => now = time,
                }
            }
            let unlinked = |all: &mut dyn Iterator<Item = &u8>| all.map(id).filter(|&node| !is_linked(node)).collect::<BTreeSet<_>>();
            let first = unlinked(&mut news.iter().filter(|n| members.contains(n)));
            let all = unlinked(&mut members.iter());
            prop_assert_eq!(visits.len(), all.len() + members.len());
            prop_assert!(visits[..first.len()].iter().all(|(node, reason)| *reason == VisitReason::News && first.contains(node)));
            let (due, routine) = visits.split_at(all.len());
            prop_assert_eq!(due.iter().map(|visit| visit.0).collect::<BTreeSet<_>>(), all);
            prop_assert_eq!(routine.iter().map(|visit| visit.0).collect::<BTreeSet<_>>(), members.iter().map(id).collect());
        }
    }

    #[test]
    fn a_node_that_wants_no_articles_still_visits_but_seldom_once_it_has_a_link() {
        let mut plan = VisitPlan::new([0; 32].into());
        plan.set_members([NodeId::from([1; 32])].into_iter());
        plan.set_wants_articles(false);
        let has_link = true;
        assert!(matches!(
            plan.poll(|_| false, has_link, ROUTINE_INTERVAL),
            NextVisit::NotBefore(NOTICES_ONLY_INTERVAL)
        ));
        assert!(matches!(
            plan.poll(|_| false, has_link, NOTICES_ONLY_INTERVAL),
            NextVisit::Now(_, VisitReason::Routine)
        ));
        let later = NOTICES_ONLY_INTERVAL + ROUTINE_INTERVAL;
        assert!(matches!(plan.poll(|_| false, !has_link, later), NextVisit::Now(_, VisitReason::Routine)));
    }

    #[test]
    fn constant_news_does_not_hold_up_the_routine() {
        let mut plan = VisitPlan::new([0; 32].into());
        let busy = NodeId::from([1; 32]);
        plan.set_members([busy].into_iter());
        let mut routine_visits = 0;
        for second in 1..=1200 {
            plan.handle_news(busy);
            match plan.poll(|_| false, true, Duration::from_secs(second)) {
                NextVisit::Now(_, VisitReason::Routine) => routine_visits += 1,
                NextVisit::Now(..) => {}
                NextVisit::NotBefore(_) => panic!("a member with news was not visited"),
            }
        }
        assert_eq!(routine_visits, 2);
    }
}
