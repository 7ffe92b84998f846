//! The network addresses at which members are reached.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
};

use serde::{Deserialize, Serialize};

use super::identity::NodeId;

/// The most addresses that are kept for one node.
pub const MAX_ADDRESSES: usize = 16;

/// A way to reach a node, either directly or through a relay.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Address {
    /// The socket on which the node listens. If there is a relay, this is the relay's socket.
    pub socket: SocketAddr,
    /// The member that passes the connection on, if the node is not reached directly.
    pub relay: Option<NodeId>,
}

impl Address {
    /// Returns whether the address can name one particular machine, and so is worth dialling.
    pub fn is_dialable(&self) -> bool {
        let ip = self.socket.ip();
        let is_link_local = matches!(ip, IpAddr::V6(ip) if ip.is_unicast_link_local());
        !(ip.is_unspecified() || ip.is_multicast() || is_link_local || self.socket.port() == 0)
    }
}

impl From<SocketAddr> for Address {
    fn from(socket: SocketAddr) -> Self {
        Self { socket, relay: None }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.relay.is_some() { "via " } else { "" }, self.socket)
    }
}
