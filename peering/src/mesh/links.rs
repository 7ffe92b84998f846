//! Which members to keep links with. It has no socket and reads no clock.
//!
//! Every pair of members has a rank, on which both agree. A node keeps links with the best that answer, and goes on
//! trying better ones that do not, so that a federation which was split grows together again.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use compeer_protocol::mesh::NodeId;

const FIRST_RETRY: Duration = Duration::from_millis(250);
const LAST_RETRY: Duration = Duration::from_secs(900);
const FULL_RETRY: Duration = Duration::from_secs(3600);
/// For each link that a node chooses, others may choose this many with it.
const ACCEPTED_PER_CHOSEN: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    /// Start following its news, and report with [`Links::handle_up`] and [`Links::handle_down`].
    Follow {
        node: NodeId,
        is_chosen: bool,
    },
    Unfollow(NodeId),
}

#[derive(Default)]
struct Link {
    /// Whether it wants all that this node does.
    covers: bool,
    /// While this node follows it or is about to: whether by its own choice.
    following: Option<bool>,
    is_up: bool,
    is_full: bool,
    /// Its streams that follow this node by its choice.
    callers: usize,
    failing_since: Option<Duration>,
    retry_at: Duration,
}

pub(super) struct Links {
    own: NodeId,
    chosen: usize,
    links: BTreeMap<NodeId, Link>,
    ranked: Vec<NodeId>,
    /// All that follow or are followed, so that a large federation need not be gone through.
    engaged: BTreeSet<NodeId>,
    orders: Vec<Order>,
}

impl Links {
    pub(super) fn new(own: NodeId) -> Self {
        Self {
            own,
            chosen: 0,
            links: BTreeMap::new(),
            ranked: Vec::new(),
            engaged: BTreeSet::new(),
            orders: Vec::new(),
        }
    }

    /// Each member comes with whether it wants all that this node does. Every other place goes to one that does.
    pub(super) fn set_members(&mut self, members: &BTreeMap<NodeId, bool>, chosen: usize) {
        let gone = self.links.extract_if(.., |node, _| !members.contains_key(node));
        self.orders.extend(gone.filter(|(_, link)| link.following.is_some()).map(|(node, _)| Order::Unfollow(node)));
        members.iter().for_each(|(&node, &covers)| self.links.entry(node).or_default().covers = covers);
        let mut all: Vec<_> = members.keys().copied().collect();
        all.sort_by_cached_key(|&node| {
            *blake3::hash(&[*node.min(self.own).as_bytes(), *node.max(self.own).as_bytes()].concat()).as_bytes()
        });
        let mut covering = 0;
        let mut placed: Vec<_> = (all.into_iter().zip(0..))
            .map(|(node, place): (_, usize)| {
                covering += usize::from(members[&node]);
                (if members[&node] { place.min(covering - 1) } else { place }, node)
            })
            .collect();
        placed.sort_by_key(|&(place, _)| place);
        (self.ranked, self.chosen) = (placed.into_iter().map(|(_, node)| node).collect(), chosen);
    }

    /// A member asks to follow this node. If it may, tell [`handle_hang_up`](Self::handle_hang_up) when it stops.
    pub(super) fn handle_follower(&mut self, node: NodeId, is_chosen: bool) -> bool {
        let has_room = self.engaged().filter(|link| link.callers > 0).count() < ACCEPTED_PER_CHOSEN * self.chosen;
        let link = self.links.entry(node).or_default();
        let is_let_in = if is_chosen { has_room || link.callers > 0 } else { link.following == Some(true) };
        if is_let_in && is_chosen {
            (link.callers, link.retry_at) = (link.callers + 1, Duration::ZERO);
            self.engaged.insert(node);
        }
        is_let_in
    }

    pub(super) fn handle_hang_up(&mut self, node: NodeId, is_chosen: bool) {
        self.links.entry(node).and_modify(|link| link.callers = link.callers.saturating_sub(is_chosen.into()));
    }

    /// It has dialled this node. Gives whether it had failed, and so is worth trying at once.
    pub(super) fn handle_call(&mut self, node: NodeId) -> bool {
        let link = self.links.get_mut(&node).filter(|link| link.failing_since.is_some() && !link.is_full);
        link.map(|link| link.retry_at = Duration::ZERO).is_some()
    }

    /// It has links enough, which will not change soon.
    pub(super) fn handle_full(&mut self, node: NodeId, now: Duration) {
        self.handle_down(node, now);
        if let Some(link) = self.links.get_mut(&node).filter(|link| link.callers == 0) {
            (link.retry_at, link.is_full) = (link.retry_at.max(now + FULL_RETRY), true);
        }
    }

    pub(super) fn handle_up(&mut self, node: NodeId) {
        self.links.entry(node).and_modify(|link| (link.is_up, link.failing_since) = (link.following.is_some(), None));
    }

    pub(super) fn handle_down(&mut self, node: NodeId, now: Duration) {
        if let Some(link) = self.links.get_mut(&node) {
            let away = now.saturating_sub(*link.failing_since.get_or_insert(now));
            (link.following, link.is_up, link.is_full) = (None, false, false);
            link.retry_at = now + (away / 8).clamp(FIRST_RETRY, LAST_RETRY);
        }
    }

    /// Every order so far has come to nothing, and is to be given again.
    pub(super) fn handle_restart(&mut self) {
        for link in self.links.values_mut() {
            link.following = None;
            link.is_up = false;
        }
    }

    fn engaged(&self) -> impl Iterator<Item = &Link> {
        self.engaged.iter().filter_map(|node| self.links.get(node))
    }

    pub(super) fn is_up(&self, node: NodeId) -> bool {
        self.links.get(&node).is_some_and(|link| link.is_up)
    }

    pub(super) fn is_any_up(&self) -> bool {
        self.engaged().any(|link| link.is_up)
    }

    /// Whether all that this node wants can be expected over its links.
    pub(super) fn is_covered(&self) -> bool {
        self.engaged().any(|link| link.is_up && link.covers)
    }

    /// What to do now, and when to ask again if nothing else happens.
    pub(super) fn poll(&mut self, now: Duration) -> (Vec<Order>, Duration) {
        let (mut places, mut again) = (self.chosen, Duration::MAX);
        let (mut ranked, mut rest) = (self.ranked.iter().copied(), std::mem::take(&mut self.engaged));
        while let Some(node) = ranked.next().filter(|_| places > 0).or_else(|| rest.first().copied()) {
            rest.remove(&node);
            let Some(link) = self.links.get_mut(&node) else { continue };
            let is_chosen = places > 0;
            let is_due = if link.following == Some(false) { link.callers > 0 } else { is_chosen };
            if !is_due && link.following.take().is_some() {
                link.is_up = false;
                self.orders.push(Order::Unfollow(node));
            }
            if link.following.is_none() && (is_chosen || link.callers > 0) {
                if link.retry_at <= now {
                    // Answering its choice takes none of its room.
                    link.following = Some(link.callers == 0);
                    self.orders.push(Order::Follow { node, is_chosen: link.callers == 0 });
                } else {
                    again = again.min(link.retry_at);
                }
            }
            self.engaged.extend((link.following.is_some() || link.callers > 0).then_some(node));
            // One that has failed takes a place again only once it answers.
            places -= usize::from(is_chosen && link.following.is_some() && link.failing_since.is_none());
        }
        (std::mem::take(&mut self.orders), again)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const CHOSEN: usize = 4;

    struct Federation {
        nodes: BTreeMap<NodeId, Links>,
        /// Who follows whom, and whether by choice.
        follows: BTreeMap<(NodeId, NodeId), bool>,
        now: Duration,
    }

    impl Federation {
        fn new(count: u8, seed: u8) -> Self {
            let ids: Vec<NodeId> =
                (0..count).map(|n| std::array::from_fn(|i| if i == 0 { n } else { seed }).into()).collect();
            let links = |&own: &NodeId| {
                let mut links = Links::new(own);
                links.set_members(&ids.iter().filter(|&&id| id != own).map(|&id| (id, id <= ids[1])).collect(), CHOSEN);
                (own, links)
            };
            Self { nodes: ids.iter().map(links).collect(), follows: BTreeMap::new(), now: Duration::ZERO }
        }

        fn node(&mut self, node: NodeId) -> &mut Links {
            self.nodes.get_mut(&node).unwrap()
        }

        fn end(&mut self, from: NodeId, to: NodeId) {
            if let Some(is_chosen) = self.follows.remove(&(from, to)) {
                self.node(to).handle_hang_up(from, is_chosen);
            }
        }

        fn run(&mut self, seconds: u32, can_reach: impl Fn(NodeId, NodeId) -> bool) {
            for _ in 0..seconds {
                self.now += Duration::from_secs(1);
                let (now, ids) = (self.now, self.nodes.keys().copied().collect::<Vec<_>>());
                for (from, to) in self.follows.keys().copied().filter(|&(a, b)| !can_reach(a, b)).collect::<Vec<_>>() {
                    self.end(from, to);
                    self.node(from).handle_down(to, now);
                }
                for from in ids {
                    for order in self.node(from).poll(now).0 {
                        match order {
                            Order::Unfollow(to) => self.end(from, to),
                            Order::Follow { node: to, is_chosen } => {
                                if can_reach(from, to) && self.node(to).handle_follower(from, is_chosen) {
                                    assert!(self.follows.insert((from, to), is_chosen).is_none());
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
                    self.follows.keys().filter(|(_, to)| reached.contains(to)).map(|pair| pair.0).collect::<Vec<_>>(),
                );
            }
            reached.len()
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(20))]

        #[test]
        fn links_are_mutual_and_bounded_and_a_split_heals(count in 2..50u8, seed: u8) {
            let mut federation = Federation::new(count, seed);
            federation.run(80, |a, b| a.as_bytes()[0] % 2 == b.as_bytes()[0] % 2);
            prop_assert_eq!(federation.reach_of_first(), usize::from(count.div_ceil(2)));
            federation.run(40, |_, _| true);
            prop_assert_eq!(federation.reach_of_first(), usize::from(count));
            prop_assert!(federation.follows.keys().all(|&(from, to)| federation.follows.contains_key(&(to, from))));
            for node in federation.nodes.keys() {
                let links = federation.follows.keys().filter(|(from, _)| from == node).count();
                prop_assert!((CHOSEN.min(usize::from(count) - 1)..=4 * CHOSEN).contains(&links));
            }
        }
    }
}
