//! The checks that are made at the end of a run: that no node lacks an article or a takedown, and that traffic has died
//! down.

use std::time::Duration;

use compeer_protocol::Edition;

use crate::{
    disputes::first_disagreement,
    keeping::first_with_too_few_copies,
    profile::FOUNDER,
    scenario::Strategy,
    script::Forgery,
    violation::Check,
    witness::{CopyState, Witness},
    world::World,
};

/// How many bytes two nodes may send each other in a day on which nothing happens.
const IDLE_BYTES_A_DAY: f64 = 10e6;

/// The copies of articles that nodes are due and do not have.
pub(crate) struct MissingCopies {
    pub(crate) count: u64,
    /// The node and the article of the first missing copy.
    first: Option<(usize, usize)>,
}

/// Whether a node can get an article that it wants.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Due,
    /// No honest node that this one can reach has the article.
    OutOfReach,
}

/// Works out which articles each node is **due**: those that it wants, may have, and can get from an honest node.
pub(crate) struct Audit<'a> {
    pub(crate) world: &'a World,
    pub(crate) witness: &'a Witness,
}

impl Audit<'_> {
    /// Returns whether others can rely on getting a node's articles. Without the mesh every node counts, so that the
    /// strategies can be compared.
    fn is_source(&self, node: usize) -> bool {
        self.world.strategy != Strategy::Pyramid
            || (self.witness.is_member(node) && self.world.profiles[node].is_honest())
    }

    /// Splits the members into components, within which notices can reach everyone. Returns, for each member, the
    /// lowest node of its component.
    fn components(&self) -> Vec<Option<usize>> {
        let profiles = &self.world.profiles;
        let mut components = vec![None; profiles.len()];
        for first in (0..profiles.len()).filter(|&node| self.witness.is_member(node)) {
            let mut to_visit = vec![first];
            while let Some(node) = to_visit.pop() {
                if components[node].is_some() {
                    continue;
                }
                let Some(neighbours) = &profiles[node].neighbours else {
                    components[node] = Some(FOUNDER);
                    continue;
                };
                components[node] = Some(first);
                for &other in neighbours {
                    // Two newcomers cannot link until some other path has made them known to each other.
                    let are_strangers = profiles[node].is_newcomer() && profiles[other].is_newcomer();
                    if self.witness.is_member(other) && !are_strangers {
                        to_visit.push(other);
                    }
                }
            }
        }
        components
    }

    /// Returns, for each article, the narrowest edition that holds it at any of these nodes.
    fn on_offer(&self, nodes: impl Iterator<Item = usize>) -> Vec<Option<Edition>> {
        let mut narrowest = vec![None; self.witness.article_count()];
        for node in nodes {
            for (narrowest, copy) in narrowest.iter_mut().zip(&self.witness.copies[node]) {
                if let CopyState::Held(edition) = copy.state {
                    *narrowest = Some(narrowest.map_or(edition, |old: Edition| old.min(edition)));
                }
            }
        }
        narrowest
    }

    /// Returns whether a node has a good reason not to hold an article that it wants and could get.
    fn is_excused(&self, node: usize, article: usize) -> bool {
        let copies = &self.witness.copies[node];
        if copies[article].state == CopyState::Removed || self.witness.taken_down.contains(&article) {
            return true;
        }
        // A rival that is served is reported by `first_disagreement`.
        if copies[article].is_forged && self.world.script.rivals.contains_key(&article) {
            return true;
        }
        // A forgery that arrived before the real article stays until its cancel arrives.
        let lacks_cancel = |forgery: &Forgery| !matches!(copies[forgery.cancel].state, CopyState::Held(_));
        copies[article].is_forged && self.world.script.forgeries.get(&article).is_some_and(lacks_cancel)
    }

    /// Calls `visit` with each node and each article that the node is due, whether or not it has that article yet.
    pub(crate) fn each_due(&self, mut visit: impl FnMut(usize, usize)) {
        self.each_wanted(|node, article, reach| {
            if reach == Reach::Due {
                visit(node, article);
            }
        });
    }

    /// Calls `visit` with each node and each article that the node wants and may have, and that a living node holds.
    pub(crate) fn each_wanted(&self, mut visit: impl FnMut(usize, usize, Reach)) {
        let World { profiles, wants, strategy, script, .. } = self.world;
        let anywhere = self.on_offer((0..profiles.len()).filter(|node| !self.witness.deaths.contains_key(node)));
        let from_anyone = self.on_offer((0..profiles.len()).filter(|&node| self.is_source(node)));
        let components = self.components();
        for (node, profile) in profiles
            .iter()
            .enumerate()
            .filter(|&(node, profile)| !profile.wants.is_nothing() && !self.witness.deaths.contains_key(&node))
        {
            let reaches_anyone =
                *strategy != Strategy::Pyramid || (self.witness.is_member(node) && profile.neighbours.is_none());
            let can_sync_from = |&other: &usize| {
                self.witness.is_member(node) && components[other] == components[node] && self.is_source(other)
            };
            let from_neighbours = self.on_offer(profile.neighbours.iter().flatten().copied().filter(can_sync_from));
            // Peers cannot connect to a node behind NAT, and so cannot feed it.
            let from_peers = self.on_offer(profile.peers.iter().copied().filter(|_| !profile.kind.nat));

            let is_in_edition =
                |offer: Option<Edition>| offer.is_some_and(|edition| profile.grant.edition.holds(edition));
            for article in (0..script.articles.len()).filter(|&article| wants[node][article]) {
                // A feed offers an article only once, and the node may have held a forgery of it at that time.
                let can_be_fed = is_in_edition(from_peers[article]) && !script.is_contested(article);
                let can_be_synced =
                    is_in_edition(from_neighbours[article]) || (reaches_anyone && is_in_edition(from_anyone[article]));
                if self.is_excused(node, article) {
                    continue;
                }
                if can_be_fed || can_be_synced {
                    visit(node, article, Reach::Due);
                } else if is_in_edition(anywhere[article]) {
                    visit(node, article, Reach::OutOfReach);
                }
            }
        }
    }

    pub(crate) fn missing_copies(&self) -> MissingCopies {
        let mut missing = MissingCopies { count: 0, first: None };
        self.each_due(|node, article| {
            if self.witness.copies[node][article].state == CopyState::Absent {
                missing.count += 1;
                missing.first.get_or_insert((node, article));
            }
        });
        missing
    }

    /// Finds a member that the founder's notices can reach, but that has not obeyed one of the founder's takedowns.
    /// Returns that member and the article.
    pub(crate) fn unheeded_takedown(&self) -> Option<(usize, usize)> {
        for (node, component) in self.components().into_iter().enumerate() {
            if component != Some(FOUNDER) {
                continue;
            }
            for &article in &self.witness.taken_down {
                if self.witness.copies[node][article].state != CopyState::Removed {
                    return Some((node, article));
                }
            }
        }
        None
    }
}

/// Reports a missing copy and an unheeded takedown, if there are any. Missing copies count only against the mesh,
/// because the other strategies do not promise that everything arrives.
pub(crate) fn check_holdings(world: &World) {
    let witness = &mut *world.witness.lock();
    let audit = Audit { world, witness };
    let missing = audit.missing_copies();
    let unheeded = audit.unheeded_takedown();
    let short = first_with_too_few_copies(witness);
    if let Some((node, what)) = first_disagreement(world, witness) {
        witness.report(Check::Convergence, world.net.elapsed(), node, what);
    }
    if world.strategy == Strategy::Pyramid
        && let Some((node, article)) = missing.first
    {
        let what = format!("lacks {}; {} copies are missing", world.script.articles[article].id(), missing.count);
        witness.report(Check::Convergence, world.net.elapsed(), node, what);
    }
    if let Some((node, article)) = short {
        let what = format!("has {}, of which there are too few copies", world.script.articles[article].id());
        witness.report(Check::Convergence, world.net.elapsed(), node, what);
    }
    if let Some((node, article)) = unheeded {
        let what = format!("has not taken down {}", world.script.articles[article].id());
        witness.report(Check::Removal, world.net.elapsed(), node, what);
    }
}

/// Watches the traffic for the length of `window`, and reports the busiest pair of nodes if it is not idle enough.
pub(crate) async fn check_quiet(world: &World, window: Duration) {
    world.net.start_counting_by_pair();
    tokio::time::sleep(window).await;
    let by_pair = world.net.stop_counting_by_pair();
    let Some(([a, b], bytes)) = by_pair.into_iter().max_by_key(|&(_, bytes)| bytes) else { return };
    let daily = bytes as f64 * 86_400.0 / window.as_secs_f64();
    if daily > IDLE_BYTES_A_DAY {
        let what = format!("and node {b} still exchange {:.0} MB a day", daily / 1e6);
        world.witness.lock().report(Check::Quiet, world.net.elapsed(), a, what);
    }
}
