//! What the task that owns the swarm publishes about the network, for other tasks to read.

use std::{collections::HashMap, net::SocketAddr};

use compeer_protocol::mesh::{Address, NodeId};

use crate::mesh::transport::network::Route;

#[derive(Default)]
pub(super) struct NetworkSnapshot {
    pub(super) bound: Option<SocketAddr>,
    /// The addresses at which others may reach this node, the likeliest first.
    pub(super) addresses: Vec<Address>,
    pub(super) routes: HashMap<NodeId, Route>,
}
