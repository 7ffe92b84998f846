//! The list of groups, a page at a time.

use compeer_protocol::{GroupName, Wildmat};

use super::scoped::View;
use crate::index::groups::Status;

impl View {
    /// The names of up to `limit` of the [`groups`](Self::groups) that match, in order, from the first after `after`.
    pub fn group_names(&self, wildmat: &Wildmat, after: Option<&GroupName>, limit: usize) -> Vec<GroupName> {
        let lens = self.lens();
        let later = lens.index.groups.named_after(after);
        let listed = later.filter(|(id, state)| matches!(state.status, Status::Listed { .. }) && lens.has_group(*id));
        listed.map(|(_, state)| &state.name).filter(|name| wildmat.matches(name)).take(limit).cloned().collect()
    }
}
