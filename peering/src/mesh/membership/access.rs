//! Tells the network which connections are from members, and charges what it relays.

use std::{net::IpAddr, sync::Arc, time::Duration};

use compeer_protocol::mesh::NodeId;

use super::{members::Members, roster::MAX_MEMBERS};
use crate::{
    intake::{gate::Class, pass::Pass, site::Site},
    mesh::transport::{bandwidth::Bandwidth, network::ConnectionPolicy},
};

pub(crate) struct MemberAccess {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
    pub(crate) bandwidth: Arc<Bandwidth>,
}

impl ConnectionPolicy for MemberAccess {
    fn is_member(&self, node: NodeId) -> bool {
        self.members.is_member(node)
    }

    fn max_members(&self) -> usize {
        MAX_MEMBERS
    }

    fn enter(&self, node: NodeId, from: IpAddr) -> Pass {
        let class = if self.members.is_member(node) {
            Class::Gold
        } else if from.is_loopback() {
            Class::Roll
        } else {
            Class::Fold
        };
        self.site.enter(from, class)
    }

    fn charge_relayed(&self, bytes: usize) -> Duration {
        self.bandwidth.relay(bytes, &self.site.settings().mesh)
    }
}
