//! Measures what each node of a finished run has got.

use serde::Serialize;

use crate::{
    checks::{Audit, Reach},
    script::ArticleKind,
    witness::{CopyState, Witness},
    world::World,
};

#[derive(Debug, Default, Serialize)]
pub(crate) struct NodeOutcome {
    node: usize,
    dead: bool,
    /// The articles that the node holds at the end. A dead node holds none.
    pub(crate) held: u64,
    missing: u64,
    pub(crate) unreachable: u64,
    median_delay_ms: Option<u64>,
    bytes_sent: u64,
    bytes_received: u64,
}

/// How long a post took to arrive at a node, if it has, and if the node had started when it was written elsewhere.
pub(crate) fn delay_ms(world: &World, witness: &Witness, node: usize, article: usize) -> Option<u64> {
    let (written, first_node) = witness.first_stored[article].unwrap_or_default();
    let started = world.profiles[node].kind.joins.unwrap_or_default().0;
    let copy = witness.copies[node][article];
    let is_post = matches!(world.script.kinds[article], ArticleKind::Post(_));
    let has_travelled = is_post && node != first_node && started <= written && copy.state != CopyState::Absent;
    has_travelled.then(|| copy.arrived_ms - written.as_millis() as u64)
}

impl NodeOutcome {
    pub(crate) fn of_each(world: &World, witness: &Witness) -> Vec<Self> {
        let traffic = world.net.traffic();
        let mut nodes = Vec::new();
        for (node, copies) in witness.copies.iter().enumerate() {
            let dead = witness.deaths.contains_key(&node);
            let held = copies.iter().filter(|copy| !dead && matches!(copy.state, CopyState::Held(_))).count() as u64;
            let own = traffic.by_node.get(&node).copied().unwrap_or_default();
            nodes.push(Self {
                node,
                dead,
                held,
                bytes_sent: own.sent,
                bytes_received: own.received,
                ..Self::default()
            });
        }
        let mut delays = vec![Vec::new(); nodes.len()];
        Audit { world, witness }.each_wanted(|node, article, reach| {
            match (witness.copies[node][article].state, reach) {
                (CopyState::Absent, Reach::Due) => nodes[node].missing += 1,
                (CopyState::Absent, Reach::OutOfReach) => nodes[node].unreachable += 1,
                _ => delays[node].extend(delay_ms(world, witness, node, article)),
            }
        });
        for (node, delays) in nodes.iter_mut().zip(&mut delays) {
            delays.sort_unstable();
            node.median_delay_ms = delays.get(delays.len().saturating_sub(1) / 2).copied();
        }
        nodes
    }
}
