//! Every group that an article or the operator has named. They are few enough to keep in memory.

use std::collections::{BTreeMap, BTreeSet};

use compeer_protocol::{ArticleNumber, GroupName, Time};
use serde::{Deserialize, Serialize};

use crate::{Listing, archive::Numbers};

/// A group's place in [`Groups`]. It means nothing outside one index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupId(pub(crate) u32);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct GroupState {
    pub(crate) name: GroupName,
    pub(crate) status: Status,
    /// The last number drawn, in any edition.
    pub(crate) last: ArticleNumber,
    /// Up to here, a number without an article may once have had one.
    pub(crate) retired: ArticleNumber,
    pub(crate) extents: [Extent; 3],
}

/// Articles are numbered in a group whatever its status, so that listing it later shows them all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Status {
    /// Only articles have named it.
    Unlisted,
    Listed {
        listing: Listing,
        since: Time,
    },
    /// The operator took it off the list, so no article puts it back.
    Withdrawn,
}

/// What one edition has of a group. `low` means something only while `count` is not zero.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) count: u32,
    pub(crate) low: ArticleNumber,
    pub(crate) high: ArticleNumber,
}

#[derive(Default)]
pub(crate) struct Groups {
    states: Vec<GroupState>,
    ids: BTreeMap<GroupName, GroupId>,
    changed: BTreeSet<GroupId>,
}

impl Groups {
    pub(super) fn from_states(states: Vec<GroupState>) -> Self {
        let ids = states.iter().zip(0..).map(|(state, id)| (state.name.clone(), GroupId(id))).collect();
        Self { states, ids, changed: BTreeSet::new() }
    }

    pub(crate) fn get(&self, id: GroupId) -> &GroupState {
        &self.states[id.0 as usize]
    }

    pub(crate) fn named(&self, name: &str) -> Option<(GroupId, &GroupState)> {
        self.ids.get(name).map(|&id| (id, self.get(id)))
    }

    /// In order of id.
    pub(crate) fn states(&self) -> &[GroupState] {
        &self.states
    }

    pub(crate) fn by_name(&self) -> impl Iterator<Item = (GroupId, &GroupState)> {
        self.ids.values().map(|&id| (id, self.get(id)))
    }

    pub(super) fn get_mut(&mut self, id: GroupId) -> &mut GroupState {
        self.changed.insert(id);
        &mut self.states[id.0 as usize]
    }

    pub(super) fn intern(&mut self, name: &GroupName) -> GroupId {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let id = GroupId(self.states.len() as u32);
        let (last, retired, extents) = Default::default();
        self.states.push(GroupState { name: name.clone(), status: Status::Unlisted, last, retired, extents });
        self.ids.insert(name.clone(), id);
        self.changed.insert(id);
        id
    }

    /// Starts with the names, places and counters of another index.
    pub(crate) fn carry_over(&mut self, old: &Self) {
        for state in &old.states {
            let id = self.intern(&state.name);
            (self.get_mut(id).last, self.get_mut(id).retired) = (state.last, state.retired);
        }
    }

    pub(crate) fn last_numbers(&self) -> Numbers {
        Numbers(self.states.iter().map(|group| (group.name.clone(), group.last)).collect())
    }

    pub(super) fn take_changed(&mut self) -> BTreeSet<GroupId> {
        std::mem::take(&mut self.changed)
    }
}
