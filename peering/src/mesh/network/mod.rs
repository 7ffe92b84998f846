//! libp2p, reduced to streams between keys, and gossip among members.

mod behaviour;
mod driver;
mod members_only;
mod names;
mod sockets;

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::mesh::{Address, AdmitHash, Identity, NodeId, PROTOCOL};
use driver::{Command, Driver};
use futures::{StreamExt, stream::BoxStream};
use libp2p::{StreamProtocol, gossipsub};
use names::{node_of, peer_of};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};

use super::{
    MeshRules, Role,
    error::{MeshError, Result},
    wire::Wire,
};
use crate::Pass;

/// For a dial, a lookup, and a dial of what that finds.
const CONNECTING: Duration = Duration::from_secs(15);

/// Who may come in, and as what.
pub(super) trait Doorman: Send + Sync {
    /// Whether the node is a member that this one deals with.
    fn is_member(&self, node: NodeId) -> bool;
    /// Asks the gate about a node that has dialled from an address.
    fn enter(&self, node: NodeId, from: IpAddr) -> Pass;
}

/// What the network tells of members. If these are not taken in time, they are dropped.
pub(super) enum Event {
    /// It has dialled this node.
    Called(NodeId),
    /// Dialling it there has worked.
    Reached(NodeId, Address),
    /// It says that it can be reached there.
    Announced(NodeId, Vec<Address>),
    /// Goes no further until it is [judged](Network::judge).
    Gossip(Rumour, Vec<u8>),
}

pub(super) struct Rumour {
    id: gossipsub::MessageId,
    from: libp2p::PeerId,
}

/// What there is of a connection to a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Route {
    Direct,
    Relayed,
}

#[derive(Default)]
struct Facts {
    bound: Option<SocketAddr>,
    addresses: Vec<Address>,
    routes: HashMap<NodeId, Route>,
}

pub(super) struct Network {
    commands: mpsc::Sender<Command>,
    control: libp2p_stream::Control,
    facts: watch::Receiver<Facts>,
}

/// What comes from the network.
pub(super) struct Incoming {
    /// They are dropped unless taken at once.
    pub(super) streams: BoxStream<'static, (NodeId, Wire)>,
    pub(super) events: mpsc::Receiver<Event>,
}

impl Network {
    pub(super) async fn start(
        identity: &Identity,
        role: Role,
        rules: &MeshRules,
        doorman: Arc<dyn Doorman>,
    ) -> Result<(Self, Incoming)> {
        let swarm = behaviour::swarm(identity, role, rules, &doorman);
        let mut control = swarm.behaviour().streams.new_control();
        let streams = control.accept(StreamProtocol::new(PROTOCOL)).expect("nothing else accepts this protocol");
        let streams = streams.filter_map(async |(peer, stream)| Some((node_of(peer)?, Wire::new(stream)))).boxed();
        let (facts, commands, events) = (watch::channel(Facts::default()), mpsc::channel(256), mpsc::channel(1024));
        let mut driver = Driver::new(swarm, role, rules, doorman, facts.0, events.0);
        if let Some(address) = role.listen {
            driver.listen(address).await.map_err(|cause| MeshError::Listen(address, cause))?;
        }
        tokio::spawn(driver.run(commands.1));
        Ok((Self { commands: commands.0, control, facts: facts.1 }, Incoming { streams, events: events.1 }))
    }

    pub(super) fn bound(&self) -> Option<SocketAddr> {
        self.facts.borrow().bound
    }

    /// Where others may reach it, the likeliest first.
    pub(super) fn addresses(&self) -> Vec<Address> {
        self.facts.borrow().addresses.clone()
    }

    /// A connection that was made while the node was a stranger does not count.
    pub(super) fn route(&self, node: NodeId) -> Option<Route> {
        self.facts.borrow().routes.get(&node).copied()
    }

    /// Dials, unless there is a connection, whoever made it. If that fails, asks the members where the node is.
    pub(super) async fn connect(&self, node: NodeId, addresses: &[Address]) -> Result<()> {
        let peer = peer_of(node).ok_or(MeshError::PeerMisbehaved("a key that is none"))?;
        let (answer, connected) = oneshot::channel();
        self.send(Command::Connect(peer, addresses.to_vec(), answer)).await;
        match timeout(CONNECTING, connected).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(MeshError::unreachable(addresses)),
        }
    }

    pub(super) async fn open(&self, node: NodeId, addresses: &[Address]) -> Result<Wire> {
        self.connect(node, addresses).await?;
        let peer = peer_of(node).ok_or(MeshError::NoAddress)?;
        let stream = self.control.clone().open_stream(peer, StreamProtocol::new(PROTOCOL)).await;
        stream.map(Wire::new).map_err(|error| MeshError::Link(io::Error::other(error)))
    }

    pub(super) async fn disconnect(&self, node: NodeId) {
        if let Some(peer) = peer_of(node) {
            self.send(Command::Disconnect(peer)).await;
        }
    }

    /// Follows the gossip of that federation, and closes the connections of those who are no longer in it.
    pub(super) async fn follow(&self, federation: AdmitHash) {
        self.send(Command::Follow(federation)).await;
    }

    pub(super) async fn gossip(&self, bytes: Vec<u8>) {
        self.send(Command::Gossip(bytes)).await;
    }

    pub(super) async fn judge(&self, rumour: Rumour, is_passed_on: bool) {
        self.send(Command::Judge(rumour, is_passed_on)).await;
    }

    /// Closes every connection, so that the other sides need not wait to find out.
    pub(super) async fn stop(&self) {
        let (answer, stopped) = oneshot::channel();
        self.send(Command::Stop(answer)).await;
        stopped.await.ok();
    }

    /// Once the driver has stopped, there is nothing left to do.
    async fn send(&self, command: Command) {
        self.commands.send(command).await.ok();
    }
}
