//! Every group that an article or the operator has named. They are few enough to keep in memory.

use std::{collections::BTreeMap, hash::Hash, ops::Bound};

use compeer_protocol::{ArticleNumber, GroupName, Source, Time, keeping::Band};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::name_shares::{NameShares, Share};
use crate::archive::{event::Listing, record::Numbers};

/// A group's place in [`Groups`]. It means nothing outside one index.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupId(pub(crate) u32);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct GroupState {
    pub(crate) name: GroupName,
    pub(crate) band: Band,
    pub(crate) status: Status,
    /// The last number drawn, in any edition.
    pub(crate) last: ArticleNumber,
    /// Up to this number, one that has no article may once have had one, and so must not be given out.
    pub(crate) retired: ArticleNumber,
    /// What each edition has of the group.
    pub(crate) extents: [Extent; 3],
    /// The share of the source whose article first named it.
    charged_to: Option<Share>,
}

/// Articles are numbered in a group whatever its status, so that listing it later shows them all.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) enum Status {
    /// Only articles have named the group.
    Unlisted,
    Listed {
        listing: Listing,
        since: Time,
    },
    /// The operator took the group off the list, so no article puts it back.
    Withdrawn,
}

/// What one edition has of a group. `low` means something only while `count` is not zero.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Extent {
    pub(crate) count: u32,
    pub(crate) low: ArticleNumber,
    pub(crate) high: ArticleNumber,
}

pub(crate) struct Groups {
    /// The groups by id. A forgotten name leaves its place empty, since open views know groups by their places.
    states: Vec<Option<Box<GroupState>>>,
    ids: HashMap<GroupName, GroupId>,
    ids_in_order: BTreeMap<GroupName, GroupId>,
    /// The groups whose rows must be written at the next flush.
    changed: HashSet<GroupId>,
    shares: NameShares,
    /// What an empty place looks like to a reader who still has its id.
    forgotten: GroupState,
}

impl GroupState {
    fn new(name: GroupName) -> Self {
        Self {
            band: Band::of(&name),
            name,
            status: Status::Unlisted,
            last: ArticleNumber(0),
            retired: ArticleNumber(0),
            extents: Default::default(),
            charged_to: None,
        }
    }
}

impl Default for Groups {
    fn default() -> Self {
        Self {
            states: Vec::new(),
            ids: HashMap::default(),
            ids_in_order: BTreeMap::new(),
            changed: HashSet::default(),
            shares: NameShares::default(),
            forgotten: GroupState::new("junk".parse().expect("it is a name")),
        }
    }
}

impl Groups {
    /// Puts a group at its place. Groups must be loaded in order of id.
    pub(super) fn load(&mut self, id: GroupId, state: GroupState) {
        if let Some(share) = state.charged_to {
            self.shares.charge(share, 1);
        }
        self.ids.insert(state.name.clone(), id);
        self.ids_in_order.insert(state.name.clone(), id);
        self.extend_places(id.0);
        self.states.push(Some(Box::new(state)));
    }

    /// Adds empty places, until there are so many.
    pub(crate) fn extend_places(&mut self, places: u32) {
        self.states.resize_with(places.max(self.places()) as usize, || None);
    }

    /// Gives a group's state, unless the group has been forgotten.
    pub(crate) fn find(&self, id: GroupId) -> Option<&GroupState> {
        self.states.get(id.0 as usize)?.as_deref()
    }

    pub(crate) fn get(&self, id: GroupId) -> &GroupState {
        self.find(id).unwrap_or(&self.forgotten)
    }

    pub(crate) fn named(&self, name: &str) -> Option<(GroupId, &GroupState)> {
        self.ids.get(name).map(|&id| (id, self.get(id)))
    }

    /// One more than the highest id.
    pub(crate) fn places(&self) -> u32 {
        self.states.len() as u32
    }

    /// How many names are known.
    pub(crate) fn count(&self) -> usize {
        self.ids.len()
    }

    pub(crate) fn by_name(&self) -> impl Iterator<Item = (GroupId, &GroupState)> {
        self.ids_in_order.values().map(|&id| (id, self.get(id)))
    }

    /// Gives the groups in order of name, from the first after `name`.
    pub(crate) fn named_after(&self, name: Option<&GroupName>) -> impl Iterator<Item = (GroupId, &GroupState)> {
        let first = name.map_or(Bound::Unbounded, Bound::Excluded);
        self.ids_in_order.range::<GroupName, _>((first, Bound::Unbounded)).map(|(_, &id)| (id, self.get(id)))
    }

    pub(crate) fn shares(&self) -> &NameShares {
        &self.shares
    }

    pub(super) fn get_mut(&mut self, id: GroupId) -> &mut GroupState {
        self.changed.insert(id);
        self.states[id.0 as usize].as_mut().expect("a group with articles is never forgotten")
    }

    /// Gives a group's id, and adds the group if it is new.
    pub(super) fn intern(&mut self, name: &GroupName) -> GroupId {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let id = GroupId(self.places());
        self.load(id, GroupState::new(name.clone()));
        self.changed.insert(id);
        id
    }

    /// The ids of an article's groups. Those that no article has named before are charged to its source.
    pub(super) fn intern_from(&mut self, source: &Source, names: &[GroupName]) -> Vec<GroupId> {
        let ids: Vec<_> = names.iter().map(|name| self.intern(name)).collect();
        let new: Vec<_> = ids.iter().copied().filter(|&id| self.get(id).charged_to.is_none()).collect();
        if !new.is_empty() {
            let share = Share::of(source, new.len());
            self.shares.charge(share, new.len());
            for id in new {
                self.get_mut(id).charged_to = Some(share);
            }
        }
        ids
    }

    /// Forgets a group's name, and gives it back to its source's share. The group must have no articles.
    pub(super) fn forget(&mut self, id: GroupId) {
        let Some(state) = self.states[id.0 as usize].take() else { return };
        if let Some(share) = state.charged_to {
            self.shares.refund(share);
        }
        self.ids.remove(&state.name);
        self.ids_in_order.remove(&state.name);
        self.changed.insert(id);
    }

    /// Takes over the names, places and counters that another index has from the place `first` on.
    /// Gives false if one of those places is taken here.
    pub(crate) fn carry_over(&mut self, old: &Self, first: u32) -> bool {
        for id in (first..old.places()).map(GroupId) {
            let Some(state) = old.find(id).filter(|state| self.named(state.name.as_str()).is_none()) else { continue };
            if id.0 < self.places() {
                return false;
            }
            self.load(
                id,
                GroupState { last: state.last, retired: state.retired, ..GroupState::new(state.name.clone()) },
            );
            self.changed.insert(id);
        }
        true
    }

    pub(crate) fn last_numbers(&self) -> Numbers {
        Numbers(self.by_name().map(|(_, group)| (group.name.clone(), group.last)).collect())
    }

    pub(super) fn take_changed(&mut self) -> HashSet<GroupId> {
        std::mem::take(&mut self.changed)
    }
}
