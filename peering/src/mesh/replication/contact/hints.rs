//! Passes word of what has happened with a member up to the tasks that watch the members.

use std::collections::BTreeMap;

use compeer_protocol::mesh::NodeId;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A reason to call on a member. Of two for one member, the greater counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sign {
    /// A link with the member has come up.
    Linked,
    /// The member has said that it has news.
    News,
    /// A link with the member has ended.
    Unlinked,
}

/// At most one hint waits for each member, and one task takes them.
pub(crate) struct Hints<T> {
    waiting: Mutex<BTreeMap<NodeId, T>>,
    arrived: Notify,
}

impl<T> Default for Hints<T> {
    fn default() -> Self {
        Self { waiting: Mutex::default(), arrived: Notify::new() }
    }
}

impl<T: Copy + Ord> Hints<T> {
    pub(crate) fn give(&self, node: NodeId, hint: T) {
        self.waiting.lock().entry(node).and_modify(|old| *old = hint.max(*old)).or_insert(hint);
        self.arrived.notify_one();
    }

    /// Waits until a hint has been given, and takes all that wait. No hint is lost if the wait is cancelled.
    pub(crate) async fn take(&self) -> BTreeMap<NodeId, T> {
        self.arrived.notified().await;
        std::mem::take(&mut self.waiting.lock())
    }
}

/// Why a member is to be audited. Of two reasons, the greater counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    /// Another member has said that it failed an audit.
    Hearsay,
    /// It has not done for this node what its inventory promises.
    OwnExperience,
}
