use std::fmt;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use compeer_peering::{
    Network, NntpPeer,
    nntp::{DeliveryStatus, ServerAddress},
};
use compeer_protocol::{Edition, Grade, PathName, Scope, Wildmat};
use serde::{Deserialize, Serialize};

use super::login;
use crate::{
    cli::terminal::{Output, deliveries, remark},
    control::{Control, request::Request},
    service::{
        config::{MAX_CONNECTIONS, sections::set_section},
        node::Node,
        text::counted,
    },
};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Add a peer, or change what is given of one that exists
    Add(Box<Add>),
    /// Show the peers, with each feed's backlog, lag and refusals
    List,
    /// Stop exchanging articles with a peer
    Remove { name: PathName },
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Add {
    /// Its name in Path headers
    name: PathName,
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
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_CONNECTIONS)))]
    connections: Option<u8>,
    #[command(flatten)]
    login: login::Args,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PeerStatus {
    pub(crate) name: PathName,
    #[serde(flatten)]
    pub(crate) peer: NntpPeer,
    /// Articles in its groups that its edition keeps from it.
    withheld: u64,
    #[serde(flatten)]
    pub(crate) feed: Option<DeliveryStatus>,
}

pub(super) async fn run(node: &mut Control, command: Command, output: Output) -> Result<()> {
    let added = if let Command::Add(add) = &command { Some(add.name.clone()) } else { None };
    let peers: Vec<PeerStatus> = node.call(Request::Peer(command)).await?;
    let Some(status) = peers.iter().find(|status| Some(&status.name) == added.as_ref()) else {
        return output.show_list(&peers, PeerStatus::to_string, "There are no NNTP peers.");
    };
    if status.peer.to.is_some() && !status.peer.post {
        let (edition, withheld) = (status.peer.edition, counted(status.withheld, "article"));
        remark(format_args!(
            "Edition {edition} withholds about {withheld} of those held; --edition raw withholds none."
        ));
    }
    output.show(status)
}

/// Gives the peers as they then are.
pub(crate) fn carry_out(node: &Node, command: Command) -> Result<Vec<PeerStatus>> {
    match command {
        Command::List => {}
        Command::Add(add) => {
            let old = node.config().peers.get(&add.name).cloned().unwrap_or_default();
            let peer = NntpPeer {
                from: if add.from.is_empty() { old.from } else { add.from },
                to: add.to.or(old.to),
                groups: add.groups.unwrap_or(old.groups),
                edition: add.edition.unwrap_or(old.edition),
                grade: add.grade.unwrap_or(old.grade),
                max_article: add.max_article.or(old.max_article),
                history: add.history.unwrap_or(old.history),
                post: add.post.unwrap_or(old.post),
                connections: add.connections.unwrap_or(old.connections),
                credentials: add.login.over(old.credentials),
            };
            let has_use =
                !peer.from.is_empty() || peer.to.is_some() || node.accounts().users.contains_key(add.name.as_str());
            ensure!(has_use, "a peer needs --from, --to, or an account of its name to log in with");
            node.edit_config(|document| set_section(document, "peers", add.name.as_str(), Some(&peer)))?;
        }
        Command::Remove { name } => {
            ensure!(node.config().peers.contains_key(&name), "there is no peer {name}: see `compeer peer list`");
            node.edit_config(|document| set_section(document, "peers", name.as_str(), None::<&NntpPeer>))?;
        }
    }
    list(node)
}

pub(crate) fn list(node: &Node) -> Result<Vec<PeerStatus>> {
    let status = |(name, peer): (&PathName, &NntpPeer)| {
        let count = |edition| node.store().view(Scope { edition, ..peer.scope() }).size().map(|size| size.articles);
        let withheld = count(Edition::Raw)?.saturating_sub(count(peer.edition)?);
        Ok(PeerStatus { name: name.clone(), peer: peer.clone(), withheld, feed: node.outfeeds.status(name)? })
    };
    node.config().peers.iter().map(status).collect()
}

impl fmt::Display for PeerStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let NntpPeer { from, to, groups, edition, post, .. } = &self.peer;
        write!(f, "{}, groups {groups}", self.name)?;
        if !from.is_empty() {
            write!(f, ", feeds from {}", from.iter().map(Network::to_string).collect::<Vec<_>>().join(" and "))?;
        }
        if let Some(to) = to {
            write!(f, ", gets {} at {to}", if *post { "local posts".into() } else { edition.to_string() })?;
        }
        self.feed.as_ref().map_or(Ok(()), |feed| write!(f, "\n{}", deliveries(feed)))
    }
}
