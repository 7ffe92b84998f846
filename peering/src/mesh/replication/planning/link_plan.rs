//! Chooses the members to keep links with. It uses no socket and reads no clock.
//!
//! A link is two streams, on which each of two members watches the other for news. Every pair of members has a rank,
//! on which both agree. A node keeps links with the best-ranked members that answer, and goes on trying better ones
//! that do not, so that a federation which was split grows together again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use compeer_protocol::mesh::NodeId;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(900);
/// How long a member that has all the links it accepts is left alone.
const RETRY_WHEN_FULL: Duration = Duration::from_secs(3600);
/// For each link that a node chooses, it accepts this many that other members choose.
const ACCEPTED_PER_CHOSEN: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum LinkAction {
    /// Start to watch the member, and report how that goes to [`LinkPlan::handle_up`] and [`LinkPlan::handle_down`].
    Watch {
        node: NodeId,
        is_chosen: bool,
    },
    StopWatching(NodeId),
}

/// Why this node watches a member.
#[derive(Clone, Copy, PartialEq)]
enum WatchReason {
    OwnChoice,
    MembersChoice,
}

/// What the plan knows of one member.
#[derive(Default)]
struct Candidate {
    /// Whether the member wants all the articles that this node wants.
    covers: bool,
    /// This is set while this node watches the member, or is about to.
    watched: Option<WatchReason>,
    is_up: bool,
    /// Whether the member has refused a link because it has enough.
    is_full: bool,
    /// The number of streams on which the member watches this node by its own choice.
    incoming_watches: usize,
    failing_since: Option<Duration>,
    retry_at: Duration,
}

impl Candidate {
    /// Stops watching the member if the reason for it has gone. Gives whether a watch was stopped.
    fn stop_watch_unless_needed(&mut self, is_chosen: bool) -> bool {
        let is_needed =
            if self.watched == Some(WatchReason::MembersChoice) { self.incoming_watches > 0 } else { is_chosen };
        if is_needed || self.watched.is_none() {
            return false;
        }
        self.watched = None;
        self.is_up = false;
        true
    }
}

pub(crate) struct LinkPlan {
    own: NodeId,
    links_to_choose: usize,
    candidates: BTreeMap<NodeId, Candidate>,
    /// All members, in the order in which they are chosen.
    ranked: Vec<NodeId>,
    /// The members that watch this node or are watched by it, so that a large federation need not be gone through.
    active: BTreeSet<NodeId>,
    actions: Vec<LinkAction>,
}

impl LinkPlan {
    pub(crate) fn new(own: NodeId) -> Self {
        Self {
            own,
            links_to_choose: 0,
            candidates: BTreeMap::new(),
            ranked: Vec::new(),
            active: BTreeSet::new(),
            actions: Vec::new(),
        }
    }

    /// Sets the members, each with whether it wants all the articles that this node wants.
    pub(crate) fn set_members(&mut self, members: &BTreeMap<NodeId, bool>, links_to_choose: usize) {
        for (node, gone) in self.candidates.extract_if(.., |node, _| !members.contains_key(node)) {
            if gone.watched.is_some() {
                self.actions.push(LinkAction::StopWatching(node));
            }
        }
        for (&node, &covers) in members {
            self.candidates.entry(node).or_default().covers = covers;
        }
        self.ranked = rank_members(self.own, members);
        self.links_to_choose = links_to_choose;
    }

    /// Gives whether a member that asks to watch this node may. If so, call [`Self::handle_watcher_gone`] when it stops.
    pub(crate) fn handle_watcher(&mut self, node: NodeId, is_chosen: bool) -> bool {
        let accepted = self.active().filter(|candidate| candidate.incoming_watches > 0).count();
        let has_room = accepted < ACCEPTED_PER_CHOSEN * self.links_to_choose;
        let candidate = self.candidates.entry(node).or_default();
        if !is_chosen {
            // The member is only watching back, which it may do if this node chose it.
            return candidate.watched == Some(WatchReason::OwnChoice);
        }
        if !has_room && candidate.incoming_watches == 0 {
            return false;
        }
        candidate.incoming_watches += 1;
        candidate.retry_at = Duration::ZERO;
        self.active.insert(node);
        true
    }

    pub(crate) fn handle_watcher_gone(&mut self, node: NodeId, is_chosen: bool) {
        if is_chosen && let Some(candidate) = self.candidates.get_mut(&node) {
            candidate.incoming_watches = candidate.incoming_watches.saturating_sub(1);
        }
    }

    /// Notes that a member has dialled this node. Gives whether its link had failed, and so is worth trying at once.
    pub(crate) fn handle_call(&mut self, node: NodeId) -> bool {
        let Some(candidate) = self.candidates.get_mut(&node) else { return false };
        let is_worth_trying = candidate.failing_since.is_some() && !candidate.is_full;
        if is_worth_trying {
            candidate.retry_at = Duration::ZERO;
        }
        is_worth_trying
    }

    /// Notes that a member has refused a link because it has enough, which will not change soon.
    pub(crate) fn handle_full(&mut self, node: NodeId, now: Duration) {
        self.handle_down(node, now);
        if let Some(candidate) = self.candidates.get_mut(&node)
            && candidate.incoming_watches == 0
        {
            candidate.retry_at = candidate.retry_at.max(now + RETRY_WHEN_FULL);
            candidate.is_full = true;
        }
    }

    pub(crate) fn handle_up(&mut self, node: NodeId) {
        if let Some(candidate) = self.candidates.get_mut(&node) {
            candidate.is_up = candidate.watched.is_some();
            candidate.failing_since = None;
        }
    }

    /// Notes that watching a member has failed or ended. The longer it has been away, the later it is tried again.
    pub(crate) fn handle_down(&mut self, node: NodeId, now: Duration) {
        if let Some(candidate) = self.candidates.get_mut(&node) {
            let failing_since = *candidate.failing_since.get_or_insert(now);
            candidate.watched = None;
            candidate.is_up = false;
            candidate.is_full = false;
            candidate.retry_at = now + (now.saturating_sub(failing_since) / 8).clamp(FIRST_RETRY, LONGEST_RETRY);
        }
    }

    /// Notes that the task which carries out the plan has started anew, so that every watch must be started again.
    pub(crate) fn handle_restart(&mut self) {
        for candidate in self.candidates.values_mut() {
            candidate.watched = None;
            candidate.is_up = false;
        }
    }

    fn active(&self) -> impl Iterator<Item = &Candidate> {
        self.active.iter().filter_map(|node| self.candidates.get(node))
    }

    pub(crate) fn is_up(&self, node: NodeId) -> bool {
        self.candidates.get(&node).is_some_and(|candidate| candidate.is_up)
    }

    pub(crate) fn is_any_up(&self) -> bool {
        self.active().any(|candidate| candidate.is_up)
    }

    /// Whether all the articles that this node wants can be expected over its links.
    pub(crate) fn is_covered(&self) -> bool {
        self.active().any(|candidate| candidate.is_up && candidate.covers)
    }

    /// Gives what to do now, and when to ask again if nothing else happens.
    pub(crate) fn poll(&mut self, now: Duration) -> (Vec<LinkAction>, Duration) {
        let mut poll_again_at = Duration::MAX;
        let mut other_active = std::mem::take(&mut self.active);
        let mut places = self.links_to_choose;
        for rank in 0..self.ranked.len() {
            if places == 0 {
                break;
            }
            let node = self.ranked[rank];
            other_active.remove(&node);
            poll_again_at = poll_again_at.min(self.plan_for(node, true, now));
            if self.holds_place(node) {
                places -= 1;
            }
        }
        // The other active members are not in the ranking, or rank below those that hold the places.
        for node in other_active {
            let is_chosen = places > 0;
            poll_again_at = poll_again_at.min(self.plan_for(node, is_chosen, now));
            if is_chosen && self.holds_place(node) {
                places -= 1;
            }
        }
        (std::mem::take(&mut self.actions), poll_again_at)
    }

    /// A member whose link has failed takes up one of the chosen places again only once it answers.
    fn holds_place(&self, node: NodeId) -> bool {
        self.candidates
            .get(&node)
            .is_some_and(|candidate| candidate.watched.is_some() && candidate.failing_since.is_none())
    }

    /// Starts or stops watching one member. Gives when its retry is due, or `Duration::MAX` if none is pending.
    fn plan_for(&mut self, node: NodeId, is_chosen: bool, now: Duration) -> Duration {
        let mut retry_at = Duration::MAX;
        let Some(candidate) = self.candidates.get_mut(&node) else { return retry_at };
        let has_stopped = candidate.stop_watch_unless_needed(is_chosen);
        if has_stopped {
            self.actions.push(LinkAction::StopWatching(node));
        }
        let has_chosen_this_node = candidate.incoming_watches > 0;
        if candidate.watched.is_none() && (is_chosen || has_chosen_this_node) {
            if candidate.retry_at <= now {
                // Watching back a member that chose this node takes none of that member's room for links.
                candidate.watched =
                    Some(if has_chosen_this_node { WatchReason::MembersChoice } else { WatchReason::OwnChoice });
                self.actions.push(LinkAction::Watch { node, is_chosen: !has_chosen_this_node });
            } else {
                retry_at = candidate.retry_at;
            }
        }
        if candidate.watched.is_some() || has_chosen_this_node {
            self.active.insert(node);
        }
        retry_at
    }
}

/// Orders the members by the hash of their key and this node's, which is the same seen from either side.
/// Members that want all that this node wants are then moved up, so that at least every other place goes to one.
fn rank_members(own: NodeId, members: &BTreeMap<NodeId, bool>) -> Vec<NodeId> {
    let mut by_hash: Vec<_> = members.keys().copied().collect();
    by_hash.sort_by_cached_key(|&node| {
        let pair = [*node.min(own).as_bytes(), *node.max(own).as_bytes()].concat();
        *blake3::hash(&pair).as_bytes()
    });
    let mut placed = Vec::new();
    let mut covering_so_far = 0;
    for (place, node) in by_hash.into_iter().enumerate() {
        if members[&node] {
            placed.push((covering_so_far, node));
            covering_so_far += 1;
        } else {
            placed.push((place, node));
        }
    }
    placed.sort_by_key(|&(place, _)| place);
    placed.into_iter().map(|(_, node)| node).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CHOSEN: usize = 4;

    struct TestFederation {
        nodes: BTreeMap<NodeId, LinkPlan>,
        /// Each pair of a watching and a watched node, with whether the first chose the link.
        watches: BTreeMap<(NodeId, NodeId), bool>,
        now: Duration,
    }

    impl TestFederation {
        fn new(count: u8, seed: u8) -> Self {
            let ids: Vec<NodeId> =
                (0..count).map(|n| std::array::from_fn(|i| if i == 0 { n } else { seed }).into()).collect();
            let links = |&own: &NodeId| {
                let mut links = LinkPlan::new(own);
                links.set_members(&ids.iter().filter(|&&id| id != own).map(|&id| (id, id <= ids[1])).collect(), CHOSEN);
                (own, links)
            };
            Self { nodes: ids.iter().map(links).collect(), watches: BTreeMap::new(), now: Duration::ZERO }
        }

        fn node(&mut self, node: NodeId) -> &mut LinkPlan {
            self.nodes.get_mut(&node).unwrap()
        }

        fn end(&mut self, from: NodeId, to: NodeId) {
            if let Some(is_chosen) = self.watches.remove(&(from, to)) {
                self.node(to).handle_watcher_gone(from, is_chosen);
            }
        }

        fn run(&mut self, seconds: u32, can_reach: impl Fn(NodeId, NodeId) -> bool) {
            for _ in 0..seconds {
                self.now += Duration::from_secs(1);
                let now = self.now;
                let ids = self.nodes.keys().copied().collect::<Vec<_>>();
                for (from, to) in self.watches.keys().copied().filter(|&(a, b)| !can_reach(a, b)).collect::<Vec<_>>() {
                    self.end(from, to);
                    self.node(from).handle_down(to, now);
                }
                for from in ids {
                    for action in self.node(from).poll(now).0 {
                        match action {
                            LinkAction::StopWatching(to) => self.end(from, to),
                            LinkAction::Watch { node: to, is_chosen } => {
                                if can_reach(from, to) && self.node(to).handle_watcher(from, is_chosen) {
                                    assert!(self.watches.insert((from, to), is_chosen).is_none());
                                    self.node(from).handle_up(to);
                                } else {
                                    self.node(from).handle_down(to, now);
                                }
                            }
                        }
                    }
                }
            }
        }

        fn reach_of_first(&self) -> usize {
            let mut reached: BTreeSet<_> = self.nodes.keys().copied().take(1).collect();
            for _ in &self.nodes {
                reached.extend(
                    self.watches.keys().filter(|(_, to)| reached.contains(to)).map(|pair| pair.0).collect::<Vec<_>>(),
                );
            }
            reached.len()
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(20))]

        #[test]
        fn links_are_mutual_and_bounded_and_a_split_heals(count in 2..50u8, seed: u8) {
            let mut federation = TestFederation::new(count, seed);
            federation.run(80, |a, b| a.as_bytes()[0] % 2 == b.as_bytes()[0] % 2);
            prop_assert_eq!(federation.reach_of_first(), usize::from(count.div_ceil(2)));
            federation.run(40, |_, _| true);
            prop_assert_eq!(federation.reach_of_first(), usize::from(count));
            prop_assert!(federation.watches.keys().all(|&(from, to)| federation.watches.contains_key(&(to, from))));
            for node in federation.nodes.keys() {
                let links = federation.watches.keys().filter(|(from, _)| from == node).count();
                prop_assert!((CHOSEN.min(usize::from(count) - 1)..=4 * CHOSEN).contains(&links));
            }
        }
    }
}
