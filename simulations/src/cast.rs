//! The part that each node plays.

use std::{collections::BTreeSet, time::Duration};

use compeer_protocol::{
    Edition, GroupName, PathName, Scope, Wildmat,
    mesh::{Grant, Identity, NodeId},
};
use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};

use crate::{
    Random, Scenario, Strategy, random_for,
    scenario::{Defect, Kind, Topology},
};

pub(crate) const FOUNDER: usize = 0;
/// Nodes that a legacy one peers with, where it has the choice.
const GATEWAYS: usize = 2;
/// Of one node's own list of groups, which keeps it within a wildmat's limit.
const MAX_LIST_BYTES: usize = 8000;

pub(crate) struct Part {
    pub(crate) identity: Identity,
    pub(crate) id: NodeId,
    pub(crate) name: PathName,
    pub(crate) kind: Kind,
    /// Whether it is on the mesh. Otherwise it has only its peers.
    pub(crate) is_member: bool,
    pub(crate) grant: Grant,
    /// Those of its grant that it wants.
    pub(crate) groups: Wildmat,
    pub(crate) wants: Scope,
    /// From it to the middle of the network.
    pub(crate) latency: Duration,
    pub(crate) bytes_per_s: f64,
    /// Whom it can reach. With none, anyone.
    pub(crate) neighbours: Option<BTreeSet<usize>>,
    /// Whom it feeds by NNTP, and is fed by.
    pub(crate) peers: BTreeSet<usize>,
}

impl Part {
    pub(crate) fn is_honest(&self) -> bool {
        self.kind.lie.is_none()
    }

    pub(crate) fn can_reach(&self, other: usize) -> bool {
        self.neighbours.as_ref().is_none_or(|neighbours| neighbours.contains(&other))
    }

    /// Its grant and groups as they are set up, which a defect makes other than they should be.
    pub(crate) fn set_up(&self) -> (Grant, Wildmat) {
        match self.kind.defect {
            Some(Defect::Deaf) => (self.grant.clone(), list(&[])),
            Some(Defect::Unbounded) => {
                (Grant { edition: Edition::Raw, groups: Wildmat::default() }, Wildmat::default())
            }
            _ => (self.grant.clone(), self.groups.clone()),
        }
    }

    /// What it tells the members that it wants.
    pub(crate) fn asks(&self) -> Scope {
        Scope { since: self.kind.since, until: self.kind.until, ..Scope::of(Edition::Raw) }.in_groups(&self.set_up().1)
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.grant.scope() == Scope::of(Edition::Raw)
    }
}

/// A wildmat of just those groups, or of as many as fit.
fn list(groups: &[&GroupName]) -> Wildmat {
    let mut text = String::from("nothing");
    for group in groups {
        if text.len() + group.as_str().len() < MAX_LIST_BYTES {
            text += &format!(",{group}");
        }
    }
    text.strip_prefix("nothing,").unwrap_or(&text).parse().expect("names of groups are patterns")
}

pub(crate) fn cast(scenario: &Scenario, strategy: Strategy, all_groups: &[GroupName]) -> Vec<Part> {
    let (random, network) = (&mut random_for("cast", scenario.seed), &scenario.network);
    let part = |(n, kind): (usize, Kind)| {
        let grant = Grant { edition: kind.edition.unwrap_or(Edition::Raw), groups: kind.groups.clone() };
        let granted: Vec<_> = all_groups.iter().filter(|group| grant.groups.matches(group)).collect();
        let groups = kind.interest.map_or(grant.groups.clone(), |share| {
            list(&granted.sample(random, share.of(granted.len()).max(1)).copied().collect::<Vec<_>>())
        });
        let identity = Identity::from_seed(random.random());
        Part {
            id: identity.id(),
            identity,
            name: format!("n{n}.sim.example").parse().expect("it is fit for a name"),
            is_member: strategy == Strategy::Pyramid && !kind.legacy,
            wants: Scope { since: kind.since, until: kind.until, ..grant.scope().in_groups(&groups) },
            grant,
            groups,
            latency: kind.latency.unwrap_or(network.latency).0.mul_f64(random.random_range(0.25..0.75)),
            bytes_per_s: kind.bandwidth.unwrap_or(network.bandwidth).0.as_u64() as f64,
            neighbours: None,
            peers: BTreeSet::new(),
            kind,
        }
    };
    let mut parts: Vec<_> = kinds(scenario).into_iter().enumerate().map(part).collect();
    let edges = edges(network.topology, parts.len(), network.links.0, random);
    if network.topology != Topology::Open {
        parts.iter_mut().for_each(|part| part.neighbours = Some(BTreeSet::new()));
        for (a, b) in both_ways(&edges) {
            parts[a].neighbours.get_or_insert_default().insert(b);
        }
    }
    let is_open_mesh = strategy == Strategy::Pyramid && network.topology == Topology::Open;
    let feeds = if is_open_mesh { gateways(&parts, random) } else { edges };
    for (a, b) in both_ways(&feeds) {
        if !(parts[a].is_member && parts[b].is_member) {
            parts[a].peers.insert(b);
        }
    }
    parts
}

/// One for each node. Kinds take their nodes in the order written, for as long as there are any.
fn kinds(scenario: &Scenario) -> Vec<Kind> {
    let others = scenario.nodes.0 - 1;
    let of_kind = scenario.kind.iter().map(|kind| kind.get_ref()).flat_map(|kind| {
        let count = kind.count.map_or(kind.share.unwrap_or_default().of(others), |count| count.0);
        std::iter::repeat_n(kind.clone(), count)
    });
    let mut kinds: Vec<_> = of_kind.chain(std::iter::repeat(Kind::default())).take(others).collect();
    kinds.shuffle(&mut random_for("kinds", scenario.seed));
    kinds.insert(FOUNDER, Kind::default());
    kinds
}

fn edges(topology: Topology, nodes: usize, links: usize, random: &mut Random) -> Vec<(usize, usize)> {
    let ring = (0..nodes).map(|n| (n, (n + 1) % nodes));
    match topology {
        Topology::Ring => ring.collect(),
        Topology::Line => ring.take(nodes - 1).collect(),
        Topology::Star => (1..nodes).map(|n| (FOUNDER, n)).collect(),
        // The ring keeps it in one piece.
        Topology::Open | Topology::Random => {
            let chords = (0..nodes * links.saturating_sub(2) / 2).map(|n| (n % nodes, random.random_range(0..nodes)));
            ring.chain(chords).collect()
        }
    }
}

fn gateways(parts: &[Part], random: &mut Random) -> Vec<(usize, usize)> {
    let is_fit =
        |part: &Part| part.is_member && part.is_honest() && !part.kind.nat && part.wants == parts[FOUNDER].wants;
    let fit: Vec<_> = (0..parts.len()).filter(|&n| is_fit(&parts[n])).collect();
    let legacy = (0..parts.len()).filter(|&n| !parts[n].is_member);
    legacy.flat_map(|n| fit.sample(random, GATEWAYS).map(|&gateway| (n, gateway)).collect::<Vec<_>>()).collect()
}

fn both_ways(edges: &[(usize, usize)]) -> impl Iterator<Item = (usize, usize)> {
    edges.iter().filter(|(a, b)| a != b).flat_map(|&(a, b)| [(a, b), (b, a)])
}
