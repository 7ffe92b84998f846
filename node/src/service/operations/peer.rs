//! Lists, adds and removes the news servers that exchange articles with this node.

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use compeer_peering::{
    Network, NntpPeer,
    nntp::{DeliveryStatus, ServerAddress},
};
use compeer_protocol::{Edition, Grade, PathName, Scope, Wildmat};
use serde::{Deserialize, Serialize};

use super::{login::LoginFlags, operation::BlockingOperation};
use crate::service::{
    config::{
        sections::{remove_section, set_section},
        settings::MAX_CONNECTIONS_PER_SERVER,
    },
    node::Node,
};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum PeerRequest {
    /// Add a peer, or change what is given of one that exists
    Add(Box<AddPeer>),
    /// Show the peers, with each feed's backlog, lag and refusals
    List,
    /// Stop exchanging articles with a peer
    Remove { name: PathName },
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct AddPeer {
    /// Its name in Path headers
    pub(crate) name: PathName,
    /// An address or range from which it may feed this node (may be repeated)
    #[arg(long, value_name = "IP")]
    from: Vec<Network>,
    /// Where to feed it; nntps://HOST for TLS from the start
    #[arg(long, value_name = "HOST:PORT")]
    to: Option<ServerAddress>,
    /// The groups to exchange, which it may also create [default: *]
    #[arg(long, value_name = "W")]
    groups: Option<Wildmat>,
    /// The edition that it gets [default: cur]
    #[arg(long, value_name = "E")]
    edition: Option<Edition>,
    /// How free of spam it is: good, mixed or bad [default: mixed]
    #[arg(long)]
    grade: Option<Grade>,
    /// Send it no article larger than this, such as 64KiB
    #[arg(long, value_name = "SIZE")]
    max_article: Option<ByteSize>,
    /// Also send it all that was, or will be, imported and backfilled
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    history: Option<bool>,
    /// Send it only this node's own posts, by POST, as a reader would
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", require_equals = true)]
    post: Option<bool>,
    /// The most connections to open to it [default: 4]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_CONNECTIONS_PER_SERVER)))]
    connections: Option<u8>,
    #[command(flatten)]
    login: LoginFlags,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PeerStatus {
    pub(crate) name: PathName,
    #[serde(flatten)]
    pub(crate) peer: NntpPeer,
    /// How many articles in the peer's groups are outside its edition.
    pub(crate) withheld: u64,
    /// The state of the feed to the peer, if this node feeds it.
    #[serde(flatten)]
    pub(crate) feed: Option<DeliveryStatus>,
}

impl BlockingOperation for PeerRequest {
    /// The response lists all peers as they are after the request.
    type Response = Vec<PeerStatus>;

    fn run(self, node: &Node) -> Result<Vec<PeerStatus>> {
        match self {
            Self::List => {}
            Self::Add(add) => add.save(node)?,
            Self::Remove { name } => {
                ensure!(node.config().peers.contains_key(&name), "there is no peer {name}: see `compeer peer list`");
                node.edit_config(|document| remove_section(document, "peers", name.as_str()))?;
            }
        }
        list(node)
    }
}

impl AddPeer {
    fn save(self, node: &Node) -> Result<()> {
        let old = node.config().peers.get(&self.name).cloned().unwrap_or_default();
        let peer = NntpPeer {
            from: if self.from.is_empty() { old.from } else { self.from },
            to: self.to.or(old.to),
            groups: self.groups.unwrap_or(old.groups),
            edition: self.edition.unwrap_or(old.edition),
            grade: self.grade.unwrap_or(old.grade),
            max_article: self.max_article.or(old.max_article),
            history: self.history.unwrap_or(old.history),
            post: self.post.unwrap_or(old.post),
            connections: self.connections.unwrap_or(old.connections),
            credentials: self.login.applied_to(old.credentials),
        };
        let has_account = node.accounts().users.contains_key(self.name.as_str());
        ensure!(
            !peer.from.is_empty() || peer.to.is_some() || has_account,
            "a peer needs --from, --to, or an account of its name to log in with"
        );
        node.edit_config(|document| set_section(document, "peers", self.name.as_str(), &peer))
    }
}

pub(crate) fn list(node: &Node) -> Result<Vec<PeerStatus>> {
    let mut statuses = Vec::new();
    for (name, peer) in &node.config().peers {
        let in_raw = node.store().view(Scope { edition: Edition::Raw, ..peer.scope() }).size()?;
        let in_edition = node.store().view(Scope { edition: peer.edition, ..peer.scope() }).size()?;
        statuses.push(PeerStatus {
            name: name.clone(),
            peer: peer.clone(),
            withheld: in_raw.articles.saturating_sub(in_edition.articles),
            feed: node.outfeeds.status(name)?,
        });
    }
    Ok(statuses)
}
