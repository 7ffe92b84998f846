//! Counts the bytes that cross the network, by what they are for.

use std::collections::BTreeMap;

/// What the bytes of a message are spent on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TrafficKind {
    Articles,
    /// Finding out which articles are missing, by comparing pyramids or by NNTP offers.
    Reconcile,
    /// Telling a linked member the keys of new articles.
    News,
    /// Spreading notices, and asking a member what it keeps.
    Notices,
    Handshakes,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct NodeTraffic {
    pub(crate) sent: u64,
    pub(crate) received: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Traffic {
    /// The bytes sent so far, indexed by [`TrafficKind`].
    bytes: [u64; 5],
    /// How many of the bytes went through a relay.
    pub(crate) relayed: u64,
    /// The bytes that each node has sent, and those that it has received. Gossip is not among them.
    pub(crate) by_node: BTreeMap<usize, NodeTraffic>,
    /// The bytes between each pair of nodes. They are counted only while this is `Some`.
    pub(super) by_pair: Option<BTreeMap<[usize; 2], u64>>,
}

impl Traffic {
    pub(crate) fn bytes_of(&self, kind: TrafficKind) -> u64 {
        self.bytes[kind as usize]
    }

    pub(super) fn add(&mut self, [from, to]: [usize; 2], kind: TrafficKind, bytes: usize) {
        self.add_to_total(kind, bytes);
        if from != to {
            self.by_node.entry(from).or_default().sent += bytes as u64;
            self.by_node.entry(to).or_default().received += bytes as u64;
        }
        if let Some(by_pair) = &mut self.by_pair {
            *by_pair.entry([from.min(to), from.max(to)]).or_default() += bytes as u64;
        }
    }

    /// Counts bytes that belong to no particular pair of nodes, as those of gossip do not.
    pub(super) fn add_to_total(&mut self, kind: TrafficKind, bytes: usize) {
        self.bytes[kind as usize] += bytes as u64;
    }
}
