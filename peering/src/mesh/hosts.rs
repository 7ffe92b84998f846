//! Hosts: nodes that this one reads from as a guest, and keeps level with.
//!
//! A guest is told of no news, so it asks. While nothing has changed, that costs one summary.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_protocol::{
    Scope,
    mesh::{Address, MAX_ADDRESSES, NodeId, Ticket},
};
use compeer_store::Change;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    Mesh,
    error::{MeshError, Result},
    federation::Federation,
    pull::{Aim, Report},
    sync::{Synced, Watcher},
};
use crate::base::host::now;

pub(super) const HOST: &str = "host";
const MAX_HOSTS: usize = 32;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Shorter than a connection may be idle, so that one serves for all the asking.
const LAST_PAUSE: Duration = Duration::from_secs(15);
const LAST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(120);

/// A node that lets anyone read, and that this one follows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Host {
    /// Its key.
    pub node: NodeId,
    /// From its ticket.
    pub addresses: Vec<Address>,
    /// What is fetched from it.
    pub wanted: Scope,
}

impl Host {
    pub(super) fn new(ticket: &Ticket, wanted: &Scope) -> Self {
        let addresses = ticket.addresses.iter().copied().take(MAX_ADDRESSES).collect();
        Self { node: ticket.inviter.member(), addresses, wanted: wanted.clone() }
    }

    pub(super) fn aim(&self) -> Aim {
        Aim::AsGuest(self.wanted.clone(), self.addresses.clone())
    }
}

impl Federation {
    /// The nodes that this one follows as a guest.
    pub fn hosts(&self) -> Vec<Host> {
        self.hosts.read().values().cloned().collect()
    }

    /// Follows a host from now on, or follows it on other terms.
    pub(super) fn add_host(&self, host: Host) -> Result<()> {
        let _changing = self.notices.lock();
        let others = self.hosts.read().keys().filter(|&&node| node != host.node).count();
        if others >= MAX_HOSTS {
            return Err(MeshError::TooManyHosts);
        }
        self.site.store().change(vec![Change::fact(HOST, host.node, Some(&host))], now())?;
        self.hosts.write().insert(host.node, host);
        self.changes.raise();
        Ok(())
    }

    /// Stops following every host. What came from them stays.
    pub fn forget_hosts(&self) -> Result<()> {
        let _changing = self.notices.lock();
        let changes = self.hosts().into_iter().map(|host| Change::fact(HOST, host.node, None::<&()>));
        self.site.store().change(changes.collect(), now())?;
        self.hosts.write().clear();
        self.changes.raise();
        Ok(())
    }
}

impl Mesh {
    /// Pulls from each host until level.
    pub(super) async fn sync_hosts(&self, watcher: Watcher<'_>) -> Result<Synced> {
        let mut synced = Synced { report: Report { level: true, ..Report::default() }, ..Synced::default() };
        for host in self.federation.hosts() {
            let mut report = Report::default();
            match self.pull_until_level(host.node, &host.aim(), &mut report, Some(watcher)).await {
                Ok(()) => {
                    synced.report += report;
                    synced.reached += 1;
                }
                Err(error) if error.is_local() => return Err(error),
                Err(error) => synced.unreached.push(format!("host {}: {error}", host.node.brief())),
            }
        }
        Ok(synced)
    }

    /// Keeps a task running for each host.
    pub(super) async fn follow_hosts(self: Arc<Self>) {
        let mut changes = self.federation.changes.listen();
        let mut following = BTreeMap::<NodeId, (Host, _)>::new();
        loop {
            let hosts = self.federation.hosts();
            following.retain(|_, (host, _)| hosts.contains(host));
            for host in hosts {
                if following.contains_key(&host.node) {
                    continue;
                }
                let name = format!("following host {}", host.node.brief());
                let followed = host.clone();
                let task = self.keep_running_while_held(name, move |mesh| mesh.follow_host(followed.clone()));
                following.insert(host.node, (host, task));
            }
            changes.changed().await;
        }
    }

    async fn follow_host(self: Arc<Self>, host: Host) {
        let mut pause = FIRST_PAUSE;
        loop {
            let mut report = Report::default();
            pause = match self.pull(host.node, &host.aim(), &mut report, None).await {
                Ok(()) if report.fetched > 0 => FIRST_PAUSE,
                Ok(()) => LAST_PAUSE.min(pause * 2),
                Err(error) => {
                    self.note_failure(host.node, &error);
                    LAST_PAUSE_AFTER_FAILURE.min(pause * 2)
                }
            };
            sleep(pause).await;
        }
    }
}
