//! What the mesh needs of a network: streams between nodes, and gossip among members.

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use compeer_protocol::mesh::{Address, AdmitHash, NodeId};
use futures::{future::BoxFuture, stream::BoxStream};
use tokio::sync::mpsc;

use crate::{base::host::Stream, intake::pass::Pass, mesh::error::Result};

/// How a node takes part in the mesh.
#[derive(Debug, Clone, Copy, Default)]
pub struct Role {
    /// The address that the node listens on. With none it only dials.
    pub listen: Option<SocketAddr>,
    /// Whether the node keeps running and syncs by itself, as opposed to running for one command.
    pub is_serving: bool,
}

/// All that a mesh needs of the world outside. It is implemented by QUIC and by the simulator.
pub trait Network: Send + Sync {
    /// The address that this node listens on, if it does.
    fn bound(&self) -> Option<SocketAddr>;
    /// The addresses at which others may reach this node, the likeliest first.
    fn addresses(&self) -> Vec<Address>;
    /// How this node is connected to a member. A connection made while that node was a stranger does not count.
    fn route(&self, node: NodeId) -> Option<Route>;
    /// Opens a stream on any existing connection, or else dials. If dialling fails, asks the members where the node is.
    fn open<'a>(&'a self, node: NodeId, addresses: &'a [Address]) -> BoxFuture<'a, Result<Box<dyn Stream>>>;
    /// Closes the connection to a node.
    fn disconnect(&self, node: NodeId) -> BoxFuture<'_, ()>;
    /// Subscribes to a federation's gossip, and closes the connections of nodes that are no longer in it.
    fn follow(&self, federation: AdmitHash) -> BoxFuture<'_, ()>;
    /// Sends a message to all members. It may not reach them all.
    fn gossip(&self, bytes: Vec<u8>) -> BoxFuture<'_, ()>;
    /// Says whether the message of an [`Event::Gossip`] is to be passed on to other members.
    fn judge(&self, rumour: Rumour, is_passed_on: bool) -> BoxFuture<'_, ()>;
    /// Closes every connection, so that the other sides need not wait for a timeout.
    fn stop(&self) -> BoxFuture<'_, ()>;
}

/// What the network asks of the layers above it, which know who is a member.
pub(crate) trait ConnectionPolicy: Send + Sync {
    /// Whether the node is a member that this one deals with.
    fn is_member(&self, node: NodeId) -> bool;
    /// The most members that a federation can have.
    fn max_members(&self) -> usize;
    /// Asks the gate about a node that has dialled from an address.
    fn enter(&self, node: NodeId, from: IpAddr) -> Pass;
    /// Counts relayed bytes against the rates, and gives how long to wait before relaying more.
    fn charge_relayed(&self, bytes: usize) -> Duration;
}

/// What the network reports about members. Events that are not taken in time are dropped.
pub enum Event {
    /// The member has dialled this node.
    Called(NodeId),
    /// Dialling the member at this address has worked.
    Reached(NodeId, Address),
    /// The member says that it can be reached at these addresses.
    Announced(NodeId, Vec<Address>),
    /// A message of gossip has come. It goes no further until it is [judged](Network::judge).
    Gossip(Rumour, Vec<u8>),
}

/// Identifies one message of gossip.
pub struct Rumour {
    /// The id that the network gave the message.
    pub id: Vec<u8>,
    /// The member that passed the message on to this node.
    pub from: NodeId,
}

/// The kind of connection that there is to a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// No other node is in between. That includes a hole punched through a router.
    Direct,
    /// Another member passes the bytes on.
    Relayed,
}

/// What comes from the network.
pub struct Incoming {
    /// The streams that other nodes open. They are dropped unless taken at once.
    pub streams: BoxStream<'static, (NodeId, Box<dyn Stream>)>,
    /// Gossip, and news of members' connections and addresses.
    pub events: mpsc::Receiver<Event>,
}
