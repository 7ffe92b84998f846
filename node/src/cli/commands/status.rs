use std::{collections::BTreeMap, fmt};

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::{
    Leap, RetentionRule, TaskFailure,
    mesh::{Host, Report},
    nntp::ServerAddress,
};
use compeer_protocol::{
    Edition, PathName, Scope, Time,
    mesh::{NodeId, Tenure},
};
use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::{
    member::{self, MemberStatus},
    peer::{self, PeerStatus},
    policy,
};
use crate::{
    cli::terminal::{Output, progress_bar, remark},
    control::{Control, request::Request},
    service::{
        node::{Bound, Node},
        text::counted,
    },
};

/// With more peers than this, only members that have a link are named.
const MAX_LISTED: usize = 12;

#[derive(Serialize, Deserialize)]
pub(crate) struct Status {
    pub(super) node: NodeId,
    pub(super) name: PathName,
    pub(super) data: String,
    serving: bool,
    pub(super) articles: u64,
    groups: u64,
    bytes: u64,
    variants: u64,
    damaged: u64,
    retention: Vec<RetentionRule>,
    /// Whether `compeer.toml` has other rules than those.
    retention_pending: bool,
    /// Time that expiry by age does not count.
    clock_leap: Option<Leap>,
    /// Why a full pack is still uncompressed.
    sealing_error: Option<String>,
    bucket: Option<Bucket>,
    pub(super) root: String,
    editions: BTreeMap<Edition, u64>,
    pub(super) policy_pending: bool,
    listen: Bound,
    /// Unless it is in none.
    federation: Option<Membership>,
    peers: Vec<Peer>,
    subscriptions: Vec<ServerAddress>,
    /// The nodes that it follows as a guest.
    hosts: Vec<HostStatus>,
    /// Since it started.
    failed_tasks: Vec<TaskFailure>,
}

#[derive(Serialize, Deserialize)]
struct HostStatus {
    node: NodeId,
    addresses: Vec<String>,
    wants: Scope,
    /// When this node last had all that the host offered.
    level_at: Option<Time>,
    error: Option<String>,
}

impl HostStatus {
    fn of(node: &Node, host: Host) -> Result<Self> {
        let link = node.mesh.get().map(|mesh| mesh.status(host.node)).transpose()?.unwrap_or_default();
        let addresses = host.addresses.iter().map(ToString::to_string).collect();
        Ok(Self { node: host.node, addresses, wants: host.wanted, level_at: link.level_at, error: link.error })
    }
}

impl fmt::Display for HostStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, followed as a guest for {}", self.node.brief(), self.wants)?;
        if let Some(time) = self.level_at {
            write!(f, ", had nothing more for this node at {time}")?;
        }
        if let Some(error) = &self.error {
            write!(f, ": {error}")?;
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Bucket {
    url: String,
    read_only: bool,
    error: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Membership {
    founder: NodeId,
    tenure: Tenure,
    wants: Scope,
    /// Where members may reach it.
    addresses: Vec<String>,
    /// These two are of its own pulls, since it started.
    reconcile_bytes: u64,
    article_bytes: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Peer {
    Mesh(Box<MemberStatus>),
    Nntp(Box<PeerStatus>),
}

pub(super) async fn run(node: &mut Control, output: Output) -> Result<()> {
    let status: Status = node.call(Request::Status).await?;
    if status.policy_pending {
        policy::warn_of_pending();
    }
    output.show(&status)
}

pub(super) async fn reindex(node: &mut Control, output: Output) -> Result<()> {
    let spinner = progress_bar("Indexing", "{elapsed}");
    node.call::<()>(Request::Reindex).await?;
    drop(spinner);
    remark("The index is rebuilt.");
    run(node, output).await
}

pub(crate) fn gather(node: &Node) -> Result<Status> {
    let (totals, view) = (node.store().totals(), node.store().view(Scope::of(Edition::Raw)));
    let members = member::list(node)?;
    let (own, tenure) = {
        let roster = node.federation.roster();
        (roster.own().clone(), roster.tenure(roster.own()))
    };
    let addresses = node.mesh.get().into_iter().flat_map(|mesh| mesh.addresses()).map(|own| own.to_string()).collect();
    let Report { reconcile_bytes, article_bytes, .. } = node.mesh.get().map(|mesh| mesh.totals()).unwrap_or_default();
    let membership = Membership {
        founder: own.founder(),
        tenure,
        wants: node.federation.wanted(),
        addresses,
        reconcile_bytes,
        article_bytes,
    };
    let federation = (!members.is_empty()).then_some(membership);
    let members = members.into_iter().filter(|member| member.tenure == Tenure::Member);
    let members = members.map(|member| Peer::Mesh(member.into()));
    let (retention, error) = (node.site.retention()?, node.upkeep.bucket_error());
    let is_pending = node.home.config().is_ok_and(|config| config.retention != retention);
    Ok(Status {
        node: node.federation.identity().id(),
        name: node.site.settings().name.clone(),
        data: node.home.path().display().to_string(),
        serving: node.bound.get().is_some(),
        articles: totals.articles(Edition::Raw),
        groups: view.groups().len() as u64,
        bytes: totals.bytes,
        variants: totals.variants,
        damaged: totals.damaged,
        retention,
        retention_pending: is_pending && !node.store().is_read_only(),
        clock_leap: node.site.clock_leap()?,
        sealing_error: node.store().sealing_failure(),
        bucket: node.config().bucket.clone().map(|bucket| Bucket {
            url: bucket.url,
            read_only: bucket.read_only,
            error,
        }),
        root: view.root()?.to_string(),
        editions: Edition::ALL.map(|edition| (edition, totals.articles(edition))).into(),
        policy_pending: policy::is_pending(node),
        listen: node.bound.get().copied().unwrap_or_default(),
        federation,
        peers: members.chain(peer::list(node)?.into_iter().map(|peer| Peer::Nntp(peer.into()))).collect(),
        subscriptions: node.config().subscriptions.keys().cloned().collect(),
        hosts: node.federation.hosts().into_iter().map(|host| HostStatus::of(node, host)).collect::<Result<_>>()?,
        failed_tasks: node.site.tasks().failures(),
    })
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let editions: Vec<_> =
            self.editions.iter().map(|(name, count)| format!("{name} {}", HumanCount(*count))).collect();
        writeln!(f, "Node      {} ({})", self.name, self.node.brief())?;
        writeln!(f, "Data      {}", self.data)?;
        let (articles, groups) = (counted(self.articles, "article"), counted(self.groups, "group"));
        writeln!(f, "Holds     {articles} in {groups}, {} of text", ByteSize(self.bytes))?;
        writeln!(f, "Editions  {}", editions.join(", "))?;
        writeln!(f, "Root      {}", self.root)?;
        if self.damaged > 0 {
            writeln!(f, "Damaged   {}: run `compeer repair`", counted(self.damaged, "article"))?;
        }
        self.retention.iter().try_for_each(|rule| writeln!(f, "Keeps     {rule}"))?;
        if self.retention_pending {
            writeln!(f, "Keeps     not what compeer.toml says: see `compeer retention preview`")?;
        }
        if let Some(leap) = &self.clock_leap {
            writeln!(f, "Clock     {leap}")?;
        }
        if let Some(error) = &self.sealing_error {
            writeln!(f, "Packs     one cannot be compressed: {error}")?;
        }
        if let Some(Bucket { url, read_only, error }) = &self.bucket {
            let error = error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
            writeln!(f, "Bucket    {url}{}{error}", if *read_only { ", read-only" } else { "" })?;
        }
        if self.serving {
            writeln!(f, "Serving   {}", self.listen)
        } else {
            writeln!(f, "Serving   no: run `compeer serve`")
        }?;
        self.subscriptions.iter().try_for_each(|server| writeln!(f, "Pulls     {server}"))?;
        self.hosts.iter().try_for_each(|host| writeln!(f, "Host      {host}"))?;
        for TaskFailure { task, count, last, cause } in &self.failed_tasks {
            writeln!(f, "Failed    {task}, {}, last at {last}: {cause}", counted(*count, "time"))?;
        }
        match &self.federation {
            Some(Membership { tenure: Tenure::Member, wants, .. }) => writeln!(f, "Wants     {wants}")?,
            Some(_) => writeln!(f, "Members   none: this node has been revoked, and needs a new ticket")?,
            None => {}
        }
        let mut unlinked = 0;
        for peer in &self.peers {
            match peer {
                Peer::Nntp(peer) => writeln!(f, "Peer      {peer}")?,
                Peer::Mesh(member) if member.link.connected || self.peers.len() <= MAX_LISTED => {
                    writeln!(f, "Member    {}", member.heading())?
                }
                Peer::Mesh(_) => unlinked += 1,
            }
        }
        if unlinked > 0 {
            writeln!(f, "Members   {unlinked} without a link: see `compeer member list`")
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let services = [
            ("NNTP ", self.nntp, ""),
            ("NNTP over TLS ", self.nntps, ""),
            ("mesh ", self.mesh, "/udp"),
            ("IMAP ", self.imap, ""),
            ("IMAP over TLS ", self.imaps, ""),
            ("http://", self.http, "/"),
            ("https://", self.https, "/"),
        ];
        let open =
            services.iter().filter_map(|(before, address, after)| Some(format!("{before}{}{after}", (*address)?)));
        let text = open.collect::<Vec<_>>().join(", ");
        f.write_str(if text.is_empty() { "on no port" } else { &text })
    }
}
