use std::fmt;

use anyhow::{Context, Result, ensure};
use compeer_peering::{Network, NntpPeer};
use compeer_protocol::{Edition, Grade, PathName, Wildmat};
use serde::{Deserialize, Serialize};
use toml_edit::{Item, Table};

use crate::{
    control::{Control, Request},
    node::Node,
    terminal::Output,
};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Add a peer, or change what is given of one that exists
    Add(Box<Add>),
    /// Show the peers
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
    /// The groups to exchange, which it may also create [default: *]
    #[arg(long, value_name = "W")]
    groups: Option<Wildmat>,
    /// The edition that it gets [default: cur]
    #[arg(long, value_name = "E")]
    edition: Option<Edition>,
    /// How free of spam it is: good, mixed or bad [default: mixed]
    #[arg(long)]
    grade: Option<Grade>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PeerStatus {
    name: PathName,
    #[serde(flatten)]
    peer: NntpPeer,
}

pub(super) async fn run(node: &mut Control, command: Command, output: Output) -> Result<()> {
    let peers: Vec<PeerStatus> = node.call(Request::Peer(command)).await?;
    let lines: String = peers.iter().map(|peer| format!("{peer}\n")).collect();
    output.show_as(&peers, if peers.is_empty() { "There are no NNTP peers." } else { &lines })
}

/// Gives the peers as they then are.
pub(crate) fn carry_out(node: &Node, command: Command) -> Result<Vec<PeerStatus>> {
    match command {
        Command::List => {}
        Command::Add(add) => {
            let old = node.config().peers.get(&add.name).cloned().unwrap_or_default();
            let peer = NntpPeer {
                from: if add.from.is_empty() { old.from } else { add.from },
                groups: add.groups.unwrap_or(old.groups),
                edition: add.edition.unwrap_or(old.edition),
                grade: add.grade.unwrap_or(old.grade),
            };
            ensure!(!peer.from.is_empty(), "a peer needs --from, to say where it may feed from");
            save(node, &add.name, Some(&peer))?;
        }
        Command::Remove { name } => {
            ensure!(node.config().peers.contains_key(&name), "there is no peer {name}: see `compeer peer list`");
            save(node, &name, None)?;
        }
    }
    list(node)
}

fn save(node: &Node, name: &PathName, peer: Option<&NntpPeer>) -> Result<()> {
    node.edit_config(|document| {
        let mut heading = Table::new();
        heading.set_implicit(true);
        let peers =
            document.entry("peers").or_insert(heading.into()).as_table_like_mut().context("peers is no table")?;
        match peer {
            Some(peer) => peers.insert(name.as_str(), Item::Table(toml_edit::ser::to_document(peer)?.into_table())),
            None => peers.remove(name.as_str()),
        };
        Ok(())
    })
}

pub(super) fn list(node: &Node) -> Result<Vec<PeerStatus>> {
    Ok(node.config().peers.iter().map(|(name, peer)| PeerStatus { name: name.clone(), peer: peer.clone() }).collect())
}

impl fmt::Display for PeerStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let from: Vec<_> = self.peer.from.iter().map(Network::to_string).collect();
        write!(f, "{}: feeds {} from {}", self.name, self.peer.groups, from.join(", "))
    }
}
