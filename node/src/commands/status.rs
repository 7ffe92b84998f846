use std::{collections::BTreeMap, fmt, net::SocketAddr};

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::{mesh::LinkStatus, nntp::ServerAddress};
use compeer_protocol::{Edition, PathName, Scope, mesh::NodeId};
use indicatif::HumanCount;
use serde::{Deserialize, Serialize};

use super::{
    peer::{self, PeerStatus},
    policy,
};
use crate::{
    control::{Control, Request},
    node::{Bound, Node},
    terminal::{Output, counted, progress_bar, remark},
};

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
    pub(super) root: String,
    editions: BTreeMap<Edition, u64>,
    pub(super) policy_pending: bool,
    listen: Bound,
    peers: Vec<Peer>,
    subscriptions: Vec<ServerAddress>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Peer {
    Mesh {
        name: String,
        node: NodeId,
        addresses: Vec<SocketAddr>,
        #[serde(flatten)]
        link: LinkStatus,
    },
    Nntp(Box<PeerStatus>),
}

pub(super) async fn run(node: &mut Control, output: Output) -> Result<()> {
    let status: Status = node.call(Request::Status).await?;
    status.policy_pending.then(policy::warn_of_pending);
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
    let members = node.federation.members()?.into_iter().map(|member| {
        let id = member.chain.member();
        let link = node.mesh.get().map(|mesh| mesh.status(id)).unwrap_or_default();
        Peer::Mesh { name: id.brief(), node: id, addresses: member.addresses, link }
    });
    Ok(Status {
        node: node.federation.identity().id(),
        name: node.site.settings().name.clone(),
        data: node.home.path().display().to_string(),
        serving: node.bound.get().is_some(),
        articles: totals.articles(Edition::Raw),
        groups: view.groups().len() as u64,
        bytes: totals.bytes,
        variants: totals.variants,
        root: view.root()?.to_string(),
        editions: Edition::ALL.map(|edition| (edition, totals.articles(edition))).into(),
        policy_pending: policy::is_pending(node),
        listen: node.bound.get().copied().unwrap_or_default(),
        peers: members.chain(peer::list(node)?.into_iter().map(|peer| Peer::Nntp(peer.into()))).collect(),
        subscriptions: node.config().subscriptions.keys().cloned().collect(),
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
        if self.serving {
            writeln!(f, "Serving   {}", self.listen)
        } else {
            writeln!(f, "Serving   no: run `compeer serve`")
        }?;
        self.subscriptions.iter().try_for_each(|server| writeln!(f, "Pulls     {server}"))?;
        self.peers.iter().try_for_each(|peer| match peer {
            Peer::Nntp(peer) => writeln!(f, "Peer      {peer}"),
            Peer::Mesh { name, link, .. } => {
                write!(f, "Member    {name}, {}", if link.connected { "connected" } else { "not connected" })?;
                link.level_at.map_or(Ok(()), |time| write!(f, ", level at {time}"))?;
                writeln!(f, "{}", link.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default())
            }
        })
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place =
            |address: Option<SocketAddr>, suffix| address.map_or("off".into(), |address| format!("{address}{suffix}"));
        write!(f, "NNTP {}, mesh {}", place(self.nntp, ""), place(self.mesh, "/udp"))?;
        self.nntps.map_or(Ok(()), |address| write!(f, ", NNTP over TLS {address}"))
    }
}
