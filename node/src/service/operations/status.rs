//! Gathers what `compeer status` shows.

use std::collections::BTreeMap;

use anyhow::Result;
use compeer_peering::{
    Leap, RetentionRule, TaskFailure,
    mesh::{KeepingStatus, Report},
    nntp::ServerAddress,
};
use compeer_protocol::{
    Edition, PathName, Scope, Time,
    mesh::{NodeId, Tenure},
};
use serde::{Deserialize, Serialize};

use super::{
    member::{self, MemberStatus},
    operation::BlockingOperation,
    peer::{self, PeerStatus},
    policy,
};
use crate::service::node::{Bound, Node};

#[derive(Serialize, Deserialize)]
pub(crate) struct GetStatus;

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub(crate) node: NodeId,
    pub(crate) name: PathName,
    pub(crate) data: String,
    pub(crate) serving: bool,
    pub(crate) articles: u64,
    pub(crate) groups: u64,
    pub(crate) bytes: u64,
    variants: u64,
    pub(crate) damaged: u64,
    pub(crate) retention: Vec<RetentionRule>,
    /// Whether `compeer.toml` has retention rules that are not in force.
    pub(crate) retention_pending: bool,
    /// A leap of the clock that expiry leaves out of the articles' ages.
    pub(crate) clock_leap: Option<Leap>,
    /// Why a full pack is still uncompressed.
    pub(crate) sealing_error: Option<String>,
    pub(crate) bucket: Option<BucketStatus>,
    /// The sum of the keys of all articles, which is equal on nodes that hold the same ones.
    pub(crate) root: String,
    pub(crate) editions: BTreeMap<Edition, u64>,
    /// Whether `compeer.toml` has curation settings that are not in force.
    pub(crate) policy_pending: bool,
    pub(crate) listen: Bound,
    pub(crate) federation: Option<Membership>,
    pub(crate) peers: Vec<MemberOrPeer>,
    pub(crate) subscriptions: Vec<ServerAddress>,
    /// The nodes from which this one fetches as a guest.
    pub(crate) hosts: Vec<HostStatus>,
    /// The tasks that have failed since the node started.
    pub(crate) failed_tasks: Vec<TaskFailure>,
    /// How safely the federation keeps its archive.
    pub(crate) keeping: Option<KeepingStatus>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct HostStatus {
    pub(crate) node: NodeId,
    addresses: Vec<String>,
    pub(crate) wants: Scope,
    /// When this node last had all that the host offered.
    pub(crate) level_at: Option<Time>,
    pub(crate) error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct BucketStatus {
    pub(crate) url: String,
    pub(crate) read_only: bool,
    pub(crate) error: Option<String>,
}

/// This node's own place in its federation.
#[derive(Serialize, Deserialize)]
pub(crate) struct Membership {
    founder: NodeId,
    pub(crate) tenure: Tenure,
    pub(crate) wants: Scope,
    /// Where the members can reach this node.
    addresses: Vec<String>,
    /// The bytes spent on comparing, in the syncs that this node has begun since it started.
    reconcile_bytes: u64,
    /// The bytes of articles carried, in the syncs that this node has begun since it started.
    article_bytes: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind")]
pub(crate) enum MemberOrPeer {
    #[serde(rename = "mesh")]
    Member(Box<MemberStatus>),
    #[serde(rename = "nntp")]
    Peer(Box<PeerStatus>),
}

impl BlockingOperation for GetStatus {
    type Response = Status;

    fn run(self, node: &Node) -> Result<Status> {
        let totals = node.store().totals();
        let view = node.store().view(Scope::of(Edition::Raw));
        let members = member::list(node)?;
        let federation = if members.is_empty() { None } else { Some(membership(node)) };
        let retention = node.site.retention()?;
        let has_other_rules = node.home.config().is_ok_and(|config| config.retention != retention);
        Ok(Status {
            node: node.federation.identity().id(),
            name: node.site.settings().name.clone(),
            data: node.home.path().display().to_string(),
            serving: node.is_serving(),
            articles: totals.articles(Edition::Raw),
            groups: view.groups().len() as u64,
            bytes: totals.bytes,
            variants: totals.variants,
            damaged: totals.damaged,
            retention,
            retention_pending: has_other_rules && !node.store().is_read_only(),
            clock_leap: node.site.clock_leap()?,
            sealing_error: node.store().sealing_failure(),
            bucket: bucket_status(node),
            root: view.root()?.to_string(),
            editions: Edition::ALL.map(|edition| (edition, totals.articles(edition))).into(),
            policy_pending: policy::is_pending(node),
            listen: node.bound.get().copied().unwrap_or_default(),
            federation,
            peers: members_and_peers(node, members)?,
            subscriptions: node.config().subscriptions.keys().cloned().collect(),
            hosts: hosts(node)?,
            failed_tasks: node.site.tasks().failures(),
            keeping: node.keeping()?,
        })
    }
}

fn membership(node: &Node) -> Membership {
    let roster = node.federation.roster();
    let founder = roster.own().founder();
    let tenure = roster.tenure(roster.own());
    drop(roster);
    let mesh = node.mesh.get();
    let addresses = mesh.map(|mesh| mesh.addresses()).unwrap_or_default();
    let Report { reconcile_bytes, article_bytes, .. } = mesh.map(|mesh| mesh.totals()).unwrap_or_default();
    Membership {
        founder,
        tenure,
        wants: node.federation.wanted(),
        addresses: addresses.iter().map(ToString::to_string).collect(),
        reconcile_bytes,
        article_bytes,
    }
}

fn bucket_status(node: &Node) -> Option<BucketStatus> {
    let bucket = node.config().bucket.clone()?;
    Some(BucketStatus { url: bucket.url, read_only: bucket.read_only, error: node.upkeep.bucket_error() })
}

fn members_and_peers(node: &Node, members: Vec<MemberStatus>) -> Result<Vec<MemberOrPeer>> {
    let present = members.into_iter().filter(|member| member.tenure == Tenure::Member);
    let members = present.map(|member| MemberOrPeer::Member(member.into()));
    let peers = peer::list(node)?.into_iter().map(|peer| MemberOrPeer::Peer(peer.into()));
    Ok(members.chain(peers).collect())
}

fn hosts(node: &Node) -> Result<Vec<HostStatus>> {
    let mut hosts = Vec::new();
    for host in node.federation.hosts() {
        let link = node.link_status(host.node)?;
        hosts.push(HostStatus {
            node: host.node,
            addresses: host.addresses.iter().map(ToString::to_string).collect(),
            wants: host.wanted,
            level_at: link.level_at,
            error: link.error,
        });
    }
    Ok(hosts)
}
