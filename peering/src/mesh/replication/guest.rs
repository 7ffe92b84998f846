//! Keeps level with the hosts, which this node reads from as a guest.
//!
//! A guest is told of no news, so it asks again and again. While nothing has changed, each time costs one summary.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_protocol::mesh::NodeId;
use tokio::time::sleep;

use super::{
    contact::status::Contacts,
    fetching::fetcher::{Fetcher, Target},
    report::Report,
};
use crate::mesh::{
    membership::{
        guest_hosts::{GuestHosts, Host},
        members::Members,
    },
    tasks::MeshTasks,
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// This is shorter than a connection may be idle, so that one connection serves for all the asking.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const LONGEST_PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(120);

pub(crate) struct HostPoller {
    pub(crate) tasks: MeshTasks,
    pub(crate) members: Arc<Members>,
    pub(crate) hosts: Arc<GuestHosts>,
    pub(crate) contacts: Arc<Contacts>,
    pub(crate) fetcher: Arc<Fetcher>,
}

impl HostPoller {
    /// A standing task that keeps a task running for each host.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut changes = self.members.changes();
        let mut running = BTreeMap::<NodeId, (Host, _)>::new();
        loop {
            let hosts = self.hosts.all();
            running.retain(|_, (host, _)| hosts.contains(host));
            for host in hosts {
                if running.contains_key(&host.node) {
                    continue;
                }
                let name = format!("following host {}", host.node.brief());
                let polled = host.clone();
                let task = self.tasks.keep_running_while_held(name, &self, move |poller| poller.poll(polled.clone()));
                running.insert(host.node, (host, task));
            }
            changes.changed().await;
        }
    }

    async fn poll(self: Arc<Self>, host: Host) {
        let node = host.node;
        let target = Target::AsGuest(host);
        let mut pause = FIRST_PAUSE;
        loop {
            let mut report = Report::default();
            pause = match self.fetcher.pull(node, &target, &mut report, None).await {
                Ok(()) if report.fetched > 0 => FIRST_PAUSE,
                Ok(()) => LONGEST_PAUSE.min(pause * 2),
                Err(error) => {
                    self.contacts.note_failure(node, &error);
                    LONGEST_PAUSE_AFTER_FAILURE.min(pause * 2)
                }
            };
            sleep(pause).await;
        }
    }
}
