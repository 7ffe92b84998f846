//! What this process remembers of its dealings with each other node.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::AtomicU64},
};

use compeer_protocol::{
    Time,
    mesh::{DecisionHash, NodeId, Refusal},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::hints::{Doubt, Hints, Sign};
use crate::{
    base::host::now,
    mesh::{
        error::MeshError,
        membership::{guest_hosts::Host, roster::Roster},
        transport::{quotas::Usage, work_queue::WorkQueue},
    },
};

/// The most streams that one member may have open to this node.
const MAX_STREAMS: usize = 16;

/// How things stand with one member, since this process started.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LinkStatus {
    /// Whether this node has a link with the member, and so would hear of its news at once.
    pub connected: bool,
    /// Whether the connection goes through another member.
    pub relayed: bool,
    /// When this node last had all that the member offered. The member may hold less than this node.
    pub level_at: Option<Time>,
    /// The number of articles fetched from the member.
    pub fetched: u64,
    /// The bytes of articles exchanged with the member today.
    pub today: Usage,
    /// The last thing that went wrong, unless something has gone right since.
    pub error: Option<String>,
}

/// The state that all streams to and from one node share.
pub(crate) struct Contact {
    /// This lock is held during an exchange that fetches from the node, so that there is one at a time.
    pub(crate) exchanging: tokio::sync::Mutex<()>,
    pub(crate) incoming_streams: Semaphore,
    /// The disk work that the node's questions cause goes through this queue.
    pub(crate) work_queue: WorkQueue,
    /// The questions that it asks in order to keep and read the archive go through this one.
    pub(crate) question_queue: WorkQueue,
    /// This count rises whenever anything comes from the node on a stream that this one opened.
    pub(crate) parts_received: Arc<AtomicU64>,
    pub(crate) status: Mutex<LinkStatus>,
    /// The end of the line of decisions that this node has last shown the other in an appeal.
    pub(super) appealed_with: Mutex<Option<DecisionHash>>,
    /// This lock is held while copies are compared with the node.
    pub(crate) comparing_copies: tokio::sync::Mutex<()>,
}

impl Default for Contact {
    fn default() -> Self {
        Self {
            exchanging: Default::default(),
            incoming_streams: Semaphore::new(MAX_STREAMS),
            work_queue: WorkQueue::default(),
            question_queue: WorkQueue::with_rests(),
            parts_received: Arc::default(),
            status: Mutex::default(),
            appealed_with: Mutex::default(),
            comparing_copies: Default::default(),
        }
    }
}

impl Contact {
    pub(crate) fn articles_fetched(&self) -> u64 {
        self.status.lock().fetched
    }
}

#[derive(Default)]
pub(crate) struct Contacts {
    by_node: Mutex<BTreeMap<NodeId, Arc<Contact>>>,
    pub(crate) signs: Hints<Sign>,
    pub(crate) doubts: Hints<Doubt>,
}

impl Contacts {
    pub(crate) fn get(&self, node: NodeId) -> Arc<Contact> {
        self.by_node.lock().entry(node).or_default().clone()
    }

    /// Forgets the nodes that are neither in the roster nor hosts, unless a task is still dealing with them.
    pub(crate) fn prune(&self, hosts: &[Host], roster: &Roster) {
        let is_known = |node| roster.get(node).is_some() || hosts.iter().any(|host| host.node == node);
        self.by_node.lock().retain(|&node, contact| is_known(node) || Arc::strong_count(contact) > 1);
    }

    /// Records that this node now has all that the other one offered.
    pub(crate) fn note_level(&self, node: NodeId) {
        let contact = self.get(node);
        let mut status = contact.status.lock();
        status.level_at = Some(now());
        status.error = None;
    }

    /// Records a failure, and logs it only if it differs from the last, since it may repeat for weeks.
    pub(crate) fn note_failure(&self, node: NodeId, error: &MeshError) {
        // Nothing is wrong with a member that only dials, is slower than others, runs only now and then, or is busy.
        if matches!(
            error,
            MeshError::NoAddress | MeshError::Outrun | MeshError::Refused(Refusal::NotServing | Refusal::Busy)
        ) {
            return;
        }
        let text = error.to_string();
        let previous = self.get(node).status.lock().error.replace(text.clone());
        if previous.as_ref() != Some(&text) {
            tracing::info!("member {}: {text}", node.brief());
        }
    }
}
