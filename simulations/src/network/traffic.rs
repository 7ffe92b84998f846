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

#[derive(Clone, Default)]
pub(crate) struct Traffic {
    /// The bytes sent so far, indexed by [`TrafficKind`].
    bytes: [u64; 5],
    /// How many of the bytes went through a relay.
    pub(crate) relayed: u64,
    /// The bytes between each pair of nodes. They are counted only while this is `Some`.
    pub(super) by_pair: Option<BTreeMap<[usize; 2], u64>>,
}

impl Traffic {
    pub(crate) fn bytes_of(&self, kind: TrafficKind) -> u64 {
        self.bytes[kind as usize]
    }

    /// Counts bytes that are sent between a pair of nodes, of which the lower must be given first.
    pub(super) fn add(&mut self, pair: [usize; 2], kind: TrafficKind, bytes: usize) {
        self.add_to_total(kind, bytes);
        if let Some(by_pair) = &mut self.by_pair {
            *by_pair.entry(pair).or_default() += bytes as u64;
        }
    }

    /// Counts bytes that belong to no particular pair of nodes, as those of gossip do not.
    pub(super) fn add_to_total(&mut self, kind: TrafficKind, bytes: usize) {
        self.bytes[kind as usize] += bytes as u64;
    }
}
