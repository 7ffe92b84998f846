//! What must hold of any run, whatever its faults.

use std::{fmt, time::Duration};

use compeer_protocol::Edition;
use serde::Serialize;

use crate::{
    Strategy,
    cast::FOUNDER,
    witness::{Fate, Witness},
    world::World,
};

/// What two nodes may send each other in a day on which nothing happens.
const IDLE_BYTES_A_DAY: f64 = 10e6;

/// A promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Check {
    /// Every node ends with what it wants and may have.
    Convergence,
    /// Nothing reaches a node outside its groups and edition.
    Leak,
    /// A takedown reaches every member, and nothing removed returns.
    Removal,
    /// Nothing acknowledged is lost, and only the founder's takedowns shut an article out.
    Loss,
    /// Traffic dies down.
    Quiet,
}

/// A promise broken.
#[derive(Debug, Clone, Serialize)]
pub struct Violation {
    /// Which.
    pub check: Check,
    /// When, where and how.
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} check failed {}", format!("{:?}", self.check).to_lowercase(), self.detail)
    }
}

/// Works out from the nodes' holdings what each ought to hold.
pub(crate) struct Audit<'a> {
    pub(crate) world: &'a World,
    pub(crate) witness: &'a Witness,
}

impl Audit<'_> {
    fn is_in(&self, node: usize) -> bool {
        let part = &self.world.parts[node];
        part.is_member && (part.kind.joins.is_none() || self.witness.joined.contains(&node))
    }

    /// For each member, the lowest of those that its notices can reach.
    /// Two newcomers have no link of their own until some other way has made them known to each other.
    fn circles(&self) -> Vec<Option<usize>> {
        let (parts, mut circles) = (&self.world.parts, vec![None; self.world.parts.len()]);
        for first in (0..parts.len()).filter(|&node| self.is_in(node)) {
            let mut reached = vec![first];
            while let Some(node) = reached.pop() {
                if circles[node].is_none() {
                    circles[node] = Some(if parts[node].neighbours.is_some() { first } else { FOUNDER });
                    let is_known = |other: &usize| [node, *other].iter().any(|&end| parts[end].kind.joins.is_none());
                    let neighbours = parts[node].neighbours.iter().flatten().copied();
                    reached.extend(neighbours.filter(|&other| self.is_in(other)).filter(is_known));
                }
            }
        }
        circles
    }

    /// For each article, the narrowest edition that holds it at any of these nodes.
    fn on_offer(&self, nodes: impl Iterator<Item = usize>) -> Vec<Option<Edition>> {
        let mut best = vec![None; self.witness.births.len()];
        for node in nodes {
            for (best, copy) in best.iter_mut().zip(&self.witness.copies[node]) {
                if let Fate::Held(edition) = copy.fate {
                    *best = Some(best.map_or(edition, |old: Edition| old.min(edition)));
                }
            }
        }
        best
    }

    /// Visits each node and article that it wants, may have, and can get from an honest node.
    /// Without the mesh that is any node at all, so that the strategies can be compared.
    pub(crate) fn each_due(&self, mut visit: impl FnMut(usize, usize)) {
        let (World { parts, wants, strategy, .. }, has_mesh) = (self.world, self.world.strategy == Strategy::Pyramid);
        let is_source = |&node: &usize| !has_mesh || self.is_in(node) && parts[node].is_honest();
        let (everywhere, circles) = (self.on_offer((0..parts.len()).filter(is_source)), self.circles());
        for (node, part) in parts.iter().enumerate() {
            let is_open = *strategy != Strategy::Pyramid || self.is_in(node) && part.neighbours.is_none();
            let is_known = |&other: &usize| self.is_in(node) && circles[other] == circles[node];
            let members = part.neighbours.iter().flatten().copied().filter(is_known).filter(is_source);
            let feeders = part.peers.iter().copied().filter(|_| !part.kind.nat);
            let (by_mesh, by_feed) = (self.on_offer(members), self.on_offer(feeders));
            for article in (0..by_mesh.len()).filter(|&article| wants[node][article]) {
                let forgery = self.world.script.forgeries.get(&article);
                // A forgery that came first stays until its cancel comes.
                let copies = &self.witness.copies[node];
                if copies[article].is_forged
                    && forgery.is_some_and(|it| !matches!(copies[it.cancel].fate, Fate::Held(_)))
                {
                    continue;
                }
                // A feed offers an article once, and that may have been while a forgery was held.
                let fed = by_feed[article].filter(|_| forgery.is_none());
                let offers = [by_mesh[article], fed, everywhere[article].filter(|_| is_open)];
                if offers.into_iter().flatten().any(|edition| part.grant.edition.holds(edition))
                    && self.witness.copies[node][article].fate != Fate::Removed
                    && !self.witness.taken_down.contains(&article)
                {
                    visit(node, article);
                }
            }
        }
    }

    /// How many copies are lacking, and the first.
    pub(crate) fn missing(&self) -> (u64, Option<(usize, usize)>) {
        let (mut count, mut first) = (0, None);
        self.each_due(|node, article| {
            if self.witness.copies[node][article].fate == Fate::Absent {
                (count, first) = (count + 1, first.or(Some((node, article))));
            }
        });
        (count, first)
    }

    /// A member that has not obeyed one of the founder's takedowns, though members link it to the founder.
    pub(crate) fn unheeded(&self) -> Option<(usize, usize)> {
        let linked = (0..).zip(self.circles()).filter(|&(_, circle)| circle == Some(FOUNDER));
        let mut pairs =
            linked.flat_map(|(node, _)| self.witness.taken_down.iter().map(move |&article| (node, article)));
        pairs.find(|&(node, article)| self.witness.copies[node][article].fate != Fate::Removed)
    }
}

/// Only the mesh promises that everything arrives.
pub(crate) fn check_holdings(world: &World) {
    let witness = &mut *world.witness.lock();
    let (audit, id) = (Audit { world, witness }, |article: usize| world.script.articles[article].0.id());
    let ((count, first), unheeded) = (audit.missing(), audit.unheeded());
    if let Some((node, article)) = first.filter(|_| world.strategy == Strategy::Pyramid) {
        witness.object(
            Check::Convergence,
            world.net.clock(),
            node,
            format!("lacks {}; {count} copies are missing", id(article)),
        );
    }
    if let Some((node, article)) = unheeded {
        witness.object(Check::Removal, world.net.clock(), node, format!("has not taken down {}", id(article)));
    }
}

/// Watches for a while.
pub(crate) async fn check_quiet(world: &World, window: Duration) {
    world.net.with_traffic(|traffic| traffic.by_pair = Some(Default::default()));
    tokio::time::sleep(window).await;
    let by_pair = world.net.with_traffic(|traffic| traffic.by_pair.take()).unwrap_or_default();
    let Some(([a, b], bytes)) = by_pair.into_iter().max_by_key(|&(_, bytes)| bytes) else { return };
    let daily = bytes as f64 * 86_400.0 / window.as_secs_f64();
    if daily > IDLE_BYTES_A_DAY {
        let what = format!("and node {b} still exchange {:.0} MB a day", daily / 1e6);
        world.witness.lock().object(Check::Quiet, world.net.clock(), a, what);
    }
}
