//! The list of hosts, which are the nodes that this one reads from as a guest, without being a member.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{
    Scope,
    mesh::{Address, MAX_ADDRESSES, NodeId, Ticket},
};
use compeer_store::Change;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::members::Members;
use crate::{
    base::host::now,
    intake::site::Site,
    mesh::error::{MeshError, Result},
};

const HOST_TOPIC: &str = "host";
const MAX_HOSTS: usize = 32;

/// A node that lets anyone read, and that this one keeps fetching from as a guest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// The host's key.
    pub node: NodeId,
    /// The addresses that the host's ticket named.
    pub addresses: Vec<Address>,
    /// The articles that are fetched from the host.
    pub wanted: Scope,
}

impl Host {
    pub(crate) fn new(ticket: &Ticket, wanted: &Scope) -> Self {
        let addresses = ticket.addresses.iter().copied().take(MAX_ADDRESSES).collect();
        Self { node: ticket.inviter.member(), addresses, wanted: wanted.clone() }
    }
}

pub(crate) struct GuestHosts {
    site: Arc<Site>,
    members: Arc<Members>,
    /// This lock is held for a whole change, so that readers of `hosts` never wait for the disk.
    changing: Mutex<()>,
    hosts: RwLock<BTreeMap<NodeId, Host>>,
}

impl GuestHosts {
    pub(crate) fn open(site: Arc<Site>, members: Arc<Members>) -> Result<Self> {
        let hosts = site.store().facts::<Host>(HOST_TOPIC)?.into_iter().map(|(_, host)| (host.node, host)).collect();
        Ok(Self { site, members, changing: Mutex::default(), hosts: RwLock::new(hosts) })
    }

    pub(crate) fn all(&self) -> Vec<Host> {
        self.hosts.read().values().cloned().collect()
    }

    /// Adds a host, or replaces the addresses and scope of one that is listed.
    pub(crate) fn add(&self, host: Host) -> Result<()> {
        let _changing = self.changing.lock();
        let others = self.hosts.read().keys().filter(|&&node| node != host.node).count();
        if others >= MAX_HOSTS {
            return Err(MeshError::TooManyHosts);
        }
        self.site.store().change(vec![Change::fact(HOST_TOPIC, host.node, Some(&host))], now())?;
        self.hosts.write().insert(host.node, host);
        self.members.signal_change();
        Ok(())
    }

    pub(crate) fn forget_all(&self) -> Result<()> {
        let _changing = self.changing.lock();
        let changes = self.all().into_iter().map(|host| Change::fact(HOST_TOPIC, host.node, None::<&()>));
        self.site.store().change(changes.collect(), now())?;
        self.hosts.write().clear();
        self.members.signal_change();
        Ok(())
    }
}
