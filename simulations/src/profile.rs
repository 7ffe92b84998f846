//! Draws each node's profile from the scenario: its identity, what it wants, and whom it can reach.
//!
//! The rest of the simulator names a node by its index in the list of profiles.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use bytesize::ByteSize;
use compeer_protocol::{
    Edition, GroupName, PathName, Scope, Wildmat,
    keeping::Pledge,
    mesh::{Grant, Identity, NodeId},
};
use rand::{
    RngExt,
    seq::{IndexedRandom, SliceRandom},
};

use crate::{
    random::{Random, random_for},
    scenario::{Defect, Kind, Network, Scenario, Strategy, Topology},
};

/// The index of the node that founds the federation. It is honest, and wants every article unless it pledges.
pub(crate) const FOUNDER: usize = 0;
/// How many members a legacy node has as NNTP peers, if the topology lets it choose.
const GATEWAYS: usize = 2;
/// The longest list of groups that one node gets, so that the list is within the length limit of a wildmat.
const MAX_LIST_BYTES: usize = 8000;

/// The facts about one node that stay the same throughout a run.
pub(crate) struct NodeProfile {
    pub(crate) identity: Identity,
    pub(crate) id: NodeId,
    pub(crate) name: PathName,
    pub(crate) kind: Kind,
    /// Whether the node uses the mesh. If it does not, it exchanges articles only with its NNTP peers.
    pub(crate) is_member: bool,
    /// What the node may have.
    pub(crate) grant: Grant,
    /// The groups that the node wants, out of those in its grant.
    pub(crate) groups: Wildmat,
    /// The articles that the node both wants and may have.
    pub(crate) wants: Scope,
    pub(crate) pledge: Option<Pledge>,
    /// The one-way delay between the node and the middle of the network.
    pub(crate) latency: Duration,
    pub(crate) bytes_per_s: f64,
    /// The nodes that this one can reach. `None` means that it can reach any node.
    pub(crate) neighbours: Option<BTreeSet<usize>>,
    /// The nodes that this one feeds by NNTP, and is fed by.
    pub(crate) peers: BTreeSet<usize>,
}

impl NodeProfile {
    pub(crate) fn is_honest(&self) -> bool {
        self.kind.lie.is_none()
    }

    pub(crate) fn can_reach(&self, other: usize) -> bool {
        self.neighbours.as_ref().is_none_or(|neighbours| neighbours.contains(&other))
    }

    /// Returns whether the node starts, and joins the federation, only after the run has begun.
    pub(crate) fn is_newcomer(&self) -> bool {
        self.kind.joins.is_some()
    }

    /// Returns the grant that the node is really given. It differs from `grant` only if the node has a defect.
    pub(crate) fn configured_grant(&self) -> Grant {
        match self.kind.defect {
            Some(Defect::Unbounded) => Grant { edition: Edition::Raw, groups: Wildmat::default() },
            _ => self.grant.clone(),
        }
    }

    /// Returns the groups that the node really asks for. They differ from `groups` only if the node has a defect.
    pub(crate) fn configured_groups(&self) -> Wildmat {
        match self.kind.defect {
            Some(Defect::Deaf) => wildmat_of(&[]),
            Some(Defect::Unbounded) => Wildmat::default(),
            _ => self.groups.clone(),
        }
    }

    /// Returns the scope that the node tells other members that it wants.
    pub(crate) fn requested_scope(&self) -> Scope {
        if self.wants.is_nothing() && self.kind.defect != Some(Defect::Overfull) {
            return Scope::nothing();
        }
        Scope { since: self.kind.since, until: self.kind.until, ..Scope::of(Edition::Raw) }
            .in_groups(&self.configured_groups())
    }

    fn make_pledge(&mut self, usual_space: ByteSize) {
        let space = self.kind.space.unwrap_or(usual_space).as_u64().min(Pledge::MAX_SPACE);
        if !self.is_member || space == 0 {
            return;
        }
        self.pledge = Some(Pledge { space, groups: Wildmat::default(), zone: self.kind.zone.clone() });
        if self.kind.interest.is_none() {
            self.wants = Scope::nothing();
        }
    }

    pub(crate) fn is_unlimited(&self) -> bool {
        self.grant.scope() == Scope::of(Edition::Raw)
    }
}

/// Returns a wildmat that selects exactly these groups, or as many of them as fit. With no groups, it selects only
/// the group `nothing`, which has no articles.
fn wildmat_of(groups: &[&GroupName]) -> Wildmat {
    let mut text = String::from("nothing");
    for group in groups {
        if text.len() + group.as_str().len() < MAX_LIST_BYTES {
            text += &format!(",{group}");
        }
    }
    text.strip_prefix("nothing,").unwrap_or(&text).parse().expect("names of groups are patterns")
}

/// Returns a profile for each node of the scenario, with the founder first.
pub(crate) fn draw_profiles(scenario: &Scenario, strategy: Strategy, all_groups: &[GroupName]) -> Vec<NodeProfile> {
    let random = &mut random_for("cast", scenario.seed);
    let mut profiles = Vec::new();
    for (node, kind) in kind_of_each_node(scenario).into_iter().enumerate() {
        profiles.push(draw_profile(node, kind, &scenario.network, strategy, all_groups, random));
    }
    if let Some(keeping) = &scenario.keeping {
        profiles[FOUNDER].kind.space = keeping.founder_space;
        for profile in &mut profiles {
            profile.make_pledge(keeping.space);
        }
    }
    connect(&mut profiles, &scenario.network, strategy, random);
    profiles
}

/// Draws one node's profile, without its neighbours and peers.
fn draw_profile(
    node: usize,
    kind: Kind,
    network: &Network,
    strategy: Strategy,
    all_groups: &[GroupName],
    random: &mut Random,
) -> NodeProfile {
    let grant = Grant { edition: kind.edition.unwrap_or(Edition::Raw), groups: kind.groups.clone() };
    let groups = match kind.interest {
        Some(share) => {
            let granted: Vec<_> = all_groups.iter().filter(|group| grant.groups.matches(group)).collect();
            let chosen: Vec<_> = granted.sample(random, share.of(granted.len()).max(1)).copied().collect();
            wildmat_of(&chosen)
        }
        None => grant.groups.clone(),
    };
    let identity = Identity::from_seed(random.random());
    NodeProfile {
        id: identity.id(),
        identity,
        name: format!("n{node}.sim.example").parse().expect("it is fit for a name"),
        is_member: strategy == Strategy::Pyramid && !kind.legacy,
        wants: Scope { since: kind.since, until: kind.until, ..grant.scope().in_groups(&groups) },
        grant,
        groups,
        latency: kind.latency.unwrap_or(network.latency).0.mul_f64(random.random_range(0.25..0.75)),
        bytes_per_s: kind.bandwidth.unwrap_or(network.bandwidth).0.as_u64() as f64,
        neighbours: None,
        pledge: None,
        peers: BTreeSet::new(),
        kind,
    }
}

/// Gives each node its neighbours and its NNTP peers, as the topology says.
fn connect(profiles: &mut [NodeProfile], network: &Network, strategy: Strategy, random: &mut Random) {
    let edges = draw_edges(network, profiles.len(), random);
    if network.topology != Topology::Open {
        for profile in profiles.iter_mut() {
            profile.neighbours = Some(BTreeSet::new());
        }
        for (a, b) in both_ways(&edges) {
            profiles[a].neighbours.get_or_insert_default().insert(b);
        }
    }
    let is_open_mesh = strategy == Strategy::Pyramid && network.topology == Topology::Open;
    let feeds = if is_open_mesh { draw_gateways(profiles, random) } else { edges };
    for (a, b) in both_ways(&feeds) {
        if !(profiles[a].is_member && profiles[b].is_member) {
            profiles[a].peers.insert(b);
        }
    }
}

/// Returns each node's kind. The kinds that name no nodes take theirs in the order written, for as long as nodes are
/// left. The founder, and any nodes left over, get the default kind.
fn kind_of_each_node(scenario: &Scenario) -> Vec<Kind> {
    let others = scenario.nodes.0 - 1;
    let mut named = BTreeMap::from([(FOUNDER, Kind::default())]);
    let mut kinds = Vec::new();
    for kind in scenario.kind.iter().map(|kind| kind.get_ref()) {
        named.extend(kind.nodes.iter().map(|&node| (node, kind.clone())));
        let count = kind.count.map_or(kind.share.unwrap_or_default().of(others), |count| count.0);
        kinds.extend(std::iter::repeat_n(kind.clone(), count.min(others.saturating_sub(kinds.len()))));
    }
    kinds.resize(scenario.nodes.0 - named.len(), Kind::default());
    kinds.shuffle(&mut random_for("kinds", scenario.seed));
    for (node, kind) in named {
        kinds.insert(node, kind);
    }
    kinds
}

fn draw_edges(network: &Network, nodes: usize, random: &mut Random) -> Vec<(usize, usize)> {
    let links = network.links.0;
    let ring = (0..nodes).map(|n| (n, (n + 1) % nodes));
    match network.topology {
        Topology::Ring => ring.collect(),
        Topology::Line => ring.take(nodes - 1).collect(),
        Topology::Star => (1..nodes).map(|n| (FOUNDER, n)).collect(),
        Topology::List => network.list.iter().map(|&[a, b]| (a, b)).collect(),
        // A ring would use up so few links. A tree has two for each node too, on average.
        Topology::Random if links <= 2 => (1..nodes).map(|n| (random.random_range(0..n), n)).collect(),
        // Random edges are added to a ring, because the ring makes sure that the network is in one piece.
        Topology::Open | Topology::Random => {
            let mut edges: Vec<_> = ring.collect();
            for n in 0..nodes * links.saturating_sub(2) / 2 {
                edges.push((n % nodes, random.random_range(0..nodes)));
            }
            edges
        }
    }
}

/// Pairs each legacy node with a few members that are honest, can be dialled, and want every article.
fn draw_gateways(profiles: &[NodeProfile], random: &mut Random) -> Vec<(usize, usize)> {
    let can_be_gateway = |profile: &NodeProfile| {
        profile.is_member && profile.is_honest() && !profile.kind.nat && profile.wants == profiles[FOUNDER].wants
    };
    let candidates: Vec<_> = (0..profiles.len()).filter(|&node| can_be_gateway(&profiles[node])).collect();
    let mut edges = Vec::new();
    for legacy in (0..profiles.len()).filter(|&node| !profiles[node].is_member) {
        for &gateway in candidates.sample(random, GATEWAYS) {
            edges.push((legacy, gateway));
        }
    }
    edges
}

/// Iterates over the edges in both directions, leaving out any from a node to itself.
fn both_ways(edges: &[(usize, usize)]) -> impl Iterator<Item = (usize, usize)> {
    edges.iter().filter(|(a, b)| a != b).flat_map(|&(a, b)| [(a, b), (b, a)])
}
