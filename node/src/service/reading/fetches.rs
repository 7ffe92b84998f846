//! How the fetching of each followed group has gone. `followed_groups.rs` does the fetching.

use std::collections::BTreeMap;

use compeer_protocol::GroupName;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// This many of one account's followed groups are fetched.
pub(crate) const MAX_FETCHED_PER_ACCOUNT: usize = 100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fetch {
    Done,
    /// A server or member could not be asked.
    Failed,
}

#[derive(Default)]
pub(crate) struct Fetches {
    /// A group is missing here until its first fetch has ended.
    pub(crate) by_group: Mutex<BTreeMap<GroupName, Fetch>>,
    /// This is notified when an account follows a group.
    pub(crate) wanted: Notify,
}
