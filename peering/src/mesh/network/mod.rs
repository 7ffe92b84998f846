//! Streams between keys, and gossip among members.

pub(crate) mod behaviour;
pub(crate) mod driver;
pub(crate) mod members_only;
pub(crate) mod names;
pub(crate) mod paced;
pub(crate) mod quic;
pub(crate) mod relay;
pub(crate) mod sockets;
pub(crate) mod stream;

use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};

use compeer_protocol::mesh::{Address, AdmitHash, NodeId};
use futures::{future::BoxFuture, stream::BoxStream};
use tokio::sync::mpsc;

use super::error::MeshError;
use crate::{base::host::Stream, intake::pass::Pass};

/// All that a mesh needs of the world outside.
pub trait Network: Send + Sync {
    /// The address bound.
    fn bound(&self) -> Option<SocketAddr>;
    /// Where others may reach it, the likeliest first.
    fn addresses(&self) -> Vec<Address>;
    /// A connection that was made while the node was a stranger does not count.
    fn route(&self, node: NodeId) -> Option<Route>;
    /// Dials, unless there is a connection, whoever made it. If that fails, asks the members where the node is.
    fn open<'a>(&'a self, node: NodeId, addresses: &'a [Address]) -> BoxFuture<'a, Result<Box<dyn Stream>, MeshError>>;
    /// Closes the connection to a node.
    fn disconnect(&self, node: NodeId) -> BoxFuture<'_, ()>;
    /// Follows the gossip of that federation, and closes the connections of those who are no longer in it.
    fn follow(&self, federation: AdmitHash) -> BoxFuture<'_, ()>;
    /// Tells all members, if it can.
    fn gossip(&self, bytes: Vec<u8>) -> BoxFuture<'_, ()>;
    /// Says what is to become of an [`Event::Gossip`].
    fn judge(&self, rumour: Rumour, is_passed_on: bool) -> BoxFuture<'_, ()>;
    /// Closes every connection, so that the other sides need not wait to find out.
    fn stop(&self) -> BoxFuture<'_, ()>;
}

/// Who may come in, and as what.
pub(super) trait Doorman: Send + Sync {
    /// Whether the node is a member that this one deals with.
    fn is_member(&self, node: NodeId) -> bool;
    /// Asks the gate about a node that has dialled from an address.
    fn enter(&self, node: NodeId, from: IpAddr) -> Pass;
    /// Counts relayed bytes against the rates, and gives how long to wait before relaying more.
    fn charge_relayed(&self, bytes: usize) -> Duration;
}

/// What the network tells of members. If these are not taken in time, they are dropped.
pub enum Event {
    /// It has dialled this node.
    Called(NodeId),
    /// Dialling it there has worked.
    Reached(NodeId, Address),
    /// It says that it can be reached there.
    Announced(NodeId, Vec<Address>),
    /// Goes no further until it is [judged](Network::judge).
    Gossip(Rumour, Vec<u8>),
}

/// Names one message of gossip.
pub struct Rumour {
    /// The network's own.
    pub id: Vec<u8>,
    /// Who passed it on.
    pub from: NodeId,
}

/// What there is of a connection to a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Also through a hole that was punched.
    Direct,
    /// Through another member.
    Relayed,
}

/// What comes from the network.
pub struct Incoming {
    /// They are dropped unless taken at once.
    pub streams: BoxStream<'static, (NodeId, Box<dyn Stream>)>,
    /// All else.
    pub events: mpsc::Receiver<Event>,
}
