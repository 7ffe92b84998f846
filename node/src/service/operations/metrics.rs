//! Gathers the figures that `compeer top` shows and that Prometheus scrapes.

use std::collections::BTreeMap;

use anyhow::Result;
use compeer_peering::{
    Flow,
    mesh::{KeepingStatus, LinkStatus, source_of_member},
    now,
};
use compeer_protocol::{Edition, mesh::Tenure};
use serde::{Deserialize, Serialize};

use super::{
    member::{self, MemberStatus},
    operation::BlockingOperation,
    peer::{self, PeerStatus},
    subscriber::{self, SubscriberStatus},
};
use crate::service::node::Node;

#[derive(Serialize, Deserialize)]
pub(crate) struct GetMetrics;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Metrics {
    pub(crate) editions: BTreeMap<Edition, u64>,
    pub(crate) free_bytes: u64,
    pub(crate) damaged: u64,
    pub(crate) peers: Vec<LinkMetrics>,
    pub(crate) flows: Vec<FlowMetrics>,
    pub(crate) paths: Vec<PathMetrics>,
    pub(crate) keeping: Option<KeepingStatus>,
}

/// The state of the link with one member, peer or subscriber.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct LinkMetrics {
    /// The kind and name of the other side, such as `mesh:alder.example`.
    pub(crate) peer: String,
    pub(crate) connections: Option<u64>,
    /// How many articles wait to be sent. Members have no backlog, since they fetch for themselves.
    pub(crate) backlog: Option<u64>,
    pub(crate) lag_s: Option<u64>,
    pub(crate) error: Option<String>,
}

/// The traffic with one member or peer in one hierarchy of groups.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct FlowMetrics {
    pub(crate) peer: String,
    pub(crate) hierarchy: String,
    #[serde(flatten)]
    pub(crate) flow: Flow,
}

/// How many new articles came from one member or peer with the same `Path` header.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct PathMetrics {
    pub(crate) peer: String,
    pub(crate) path: String,
    pub(crate) articles: u64,
}

impl BlockingOperation for GetMetrics {
    type Response = Metrics;

    fn run(self, node: &Node) -> Result<Metrics> {
        Metrics::of(node)
    }
}

impl Metrics {
    pub(crate) fn of(node: &Node) -> Result<Self> {
        let totals = node.store().totals();
        let members = member::list(node)?;
        let peers = links(node, &members)?;

        let mut member_labels = BTreeMap::new();
        for member in &members {
            member_labels.insert(source_of_member(member.node).to_string(), member_label(member, &members));
        }
        let label = |traffic_name: String| match member_labels.get(&traffic_name) {
            Some(label) => label.clone(),
            None => traffic_name.trim_end_matches(':').to_owned(),
        };

        let counts = node.site.traffic().counts();
        let mut flows = Vec::new();
        for ((peer, hierarchy), flow) in counts.flows {
            flows.push(FlowMetrics { peer: label(peer), hierarchy, flow });
        }
        let mut paths = Vec::new();
        for ((peer, path), articles) in counts.paths {
            paths.push(PathMetrics { peer: label(peer), path, articles });
        }
        Ok(Self {
            editions: Edition::ALL.map(|edition| (edition, totals.articles(edition))).into(),
            free_bytes: node.store().free_bytes()?,
            damaged: totals.damaged,
            peers,
            flows,
            paths,
            keeping: node.keeping()?,
        })
    }
}

fn links(node: &Node, members: &[MemberStatus]) -> Result<Vec<LinkMetrics>> {
    let mut links = Vec::new();
    for member in members.iter().filter(|member| member.tenure == Tenure::Member) {
        links.push(LinkMetrics {
            peer: member_label(member, members),
            connections: Some(member.link.connected.into()),
            backlog: None,
            lag_s: member_lag_s(&member.link),
            error: member.link.error.clone(),
        });
    }
    for PeerStatus { name, feed, .. } in peer::list(node)? {
        links.push(LinkMetrics {
            peer: format!("feed:{name}"),
            connections: Some(node.site.traffic().connections_with(&name) as u64),
            backlog: feed.as_ref().map(|feed| feed.backlog),
            lag_s: feed.as_ref().map(|feed| feed.lag_s),
            error: feed.and_then(|feed| feed.tallies.error),
        });
    }
    for SubscriberStatus { name, status, .. } in subscriber::list(node)? {
        links.push(LinkMetrics {
            peer: format!("subscriber:{name}"),
            connections: None,
            backlog: Some(status.backlog),
            lag_s: None,
            error: status.error,
        });
    }
    Ok(links)
}

/// Names a member's series. Members choose their own names, so the key is added where two have chosen the same.
fn member_label(member: &MemberStatus, members: &[MemberStatus]) -> String {
    let is_unique = members.iter().filter(|other| other.name == member.name).count() == 1;
    if is_unique { format!("mesh:{}", member.name) } else { format!("mesh:{}/{}", member.name, member.node.brief()) }
}

/// Gives the time since this node was last level with a member, which counts as zero while their link works.
fn member_lag_s(link: &LinkStatus) -> Option<u64> {
    let level_at = link.level_at?;
    let is_working = link.connected && link.error.is_none();
    Some(if is_working { 0 } else { (now().0 - level_at.0).max(0) as u64 })
}
