//! Stores outlines within the room that they may take. Those of the groups that were used longest ago make way.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{Edition, GroupName, ShortKey, keeping::Outline, mesh::NodeId, pyramid::Period};
use compeer_store::{Arrival, Change, Error, Store};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::local_rules::LocalRules;
use crate::{
    base::host::now,
    mesh::{
        error::Result,
        keeping::{answering::update_search_briefly, knowledge::shared::Knowledge, room},
        membership::sources::source_of_member,
    },
};

/// What an outline takes on the disk, with its rows in the indexes.
const OUTLINE_BYTES: u64 = 800;
const CHANGES_AT_ONCE: usize = 4096;

#[derive(Default)]
struct Use {
    last: Option<Instant>,
    /// How often outlines of the group have been forgotten or changed in bulk.
    upheavals: u64,
}

pub(super) struct OutlineCache {
    knowledge: Arc<Knowledge>,
    pub(super) rules: LocalRules,
    uses: Mutex<BTreeMap<GroupName, Use>>,
}

impl OutlineCache {
    pub(super) fn new(knowledge: Arc<Knowledge>) -> Self {
        Self { rules: LocalRules::new(knowledge.site.clone()), knowledge, uses: Mutex::default() }
    }

    fn store(&self) -> &Arc<Store> {
        self.knowledge.site.store()
    }

    /// How many outlines there may be, beside the notes of those that have been dropped.
    pub(super) fn capacity(&self) -> u64 {
        self.knowledge.cache_bytes().saturating_sub(room::of_dropped_outlines(self.store())) / OUTLINE_BYTES
    }

    pub(super) fn note_use(&self, group: &GroupName) {
        self.uses.lock().entry(group.clone()).or_default().last = Some(Instant::now());
    }

    /// Whatever is known of a group's outlines stays true while this count is the same.
    pub(super) fn upheavals(&self, group: &GroupName) -> u64 {
        self.uses.lock().get(group).map_or(0, |used| used.upheavals)
    }

    fn note_upheaval(&self, groups: impl IntoIterator<Item = GroupName>) {
        let mut uses = self.uses.lock();
        for group in groups {
            uses.entry(group).or_default().upheavals += 1;
        }
    }

    /// Forgets the outlines of groups other than `spared`, until there is room for `count` more. Gives how many fit.
    pub(super) fn make_room(&self, count: usize, spared: Option<&GroupName>) -> Result<usize> {
        let is_short = || self.store().outline_count() + count as u64 > self.capacity();
        if is_short() {
            let before = self.store().outline_count();
            let mut groups = Vec::from_iter(self.store().groups_with_outlines()?);
            groups.retain(|group| Some(group) != spared);
            groups.sort_by_cached_key(|group| self.uses.lock().get(group).and_then(|used| used.last));
            for group in groups.iter().take_while(|_| is_short()) {
                self.forget_group(group, spared)?;
            }
            if self.store().outline_count() < before {
                room::give_back(&self.knowledge.site, self.knowledge.members.pledge().is_some())?;
            }
        }
        Ok(count.min(self.capacity().saturating_sub(self.store().outline_count()) as usize))
    }

    /// Cross-posts to the spared group stay.
    fn forget_group(&self, group: &GroupName, spared: Option<&GroupName>) -> Result<()> {
        let mut keys = Vec::new();
        for (key, _) in self.store().outlines_in(group, Period::ALL)? {
            let Some(outline) = self.store().outline(key)? else { continue };
            if spared.is_none_or(|spared| !outline.groups.contains(spared)) {
                keys.push(key);
                self.note_upheaval(outline.groups);
            }
        }
        self.forget(&keys)
    }

    pub(super) fn forget(&self, keys: &[ShortKey]) -> Result<()> {
        for keys in keys.chunks(CHANGES_AT_ONCE) {
            self.change(vec![Change::ForgetOutlines(keys.into())])?;
        }
        Ok(())
    }

    /// Puts outlines into other editions. An article that has come meanwhile is left to curation.
    pub(super) fn move_each(&self, moves: &[(ShortKey, Edition)]) -> Result<()> {
        for moves in moves.chunks(CHANGES_AT_ONCE) {
            let mut turn = self.knowledge.site.editor.take_turn();
            let mut changes = Vec::new();
            for &(key, edition) in moves {
                changes.extend(self.store().outline_edition(key)?.map(|_| Change::Move(key, edition)));
            }
            turn.curate(|_curator| self.store().change(changes, now()))?;
        }
        Ok(())
    }

    fn change(&self, changes: Vec<Change>) -> Result<()> {
        Ok(self.knowledge.site.editor.in_turn(|| self.store().change(changes, now()))?)
    }

    /// Stores a member's outlines, as far as they may be read through here. Make room for them first.
    pub(super) fn add(&self, node: NodeId, outlines: Vec<Outline>) -> Result<()> {
        let readable = self.knowledge.readable();
        let bans = self.rules.bans()?;
        let source = source_of_member(node);
        let mut arrivals = Vec::new();
        for mut outline in outlines {
            outline.groups.retain(|group| readable.has_group(group));
            if readable.has_day(outline.day) && readable.edition.holds(outline.edition) {
                outline.edition = bans.edition_of(outline.from(), outline.edition);
                arrivals.extend(Arrival::of_outline(&outline, source.clone()));
            }
        }
        if arrivals.is_empty() {
            return Ok(());
        }
        let commit = || self.knowledge.site.editor.in_turn(|| self.store().commit(&arrivals, now()));
        match commit() {
            Err(Error::PledgeFull(_)) => self.clear_for(&arrivals)?,
            committed => return Ok(committed.map(drop)?),
        }
        match commit() {
            Err(Error::PledgeFull(_)) => {
                Err(Error::out_of_reach(&["what others keep, since this node has no room to list it".into()]).into())
            }
            committed => Ok(committed.map(drop)?),
        }
    }

    /// Frees all the room that can be freed, when the pledge is used up before the cache is.
    fn clear_for(&self, arrivals: &[Arrival]) -> Result<()> {
        let uses = |group: &&GroupName| self.uses.lock().get(*group).and_then(|used| used.last);
        let spared = arrivals.iter().flat_map(|arrival| arrival.article().groups()).max_by_key(uses);
        for group in self.store().groups_with_outlines()? {
            if Some(&group) != spared {
                self.forget_group(&group, spared)?;
            }
        }
        update_search_briefly(self.store())?;
        room::give_back(&self.knowledge.site, true)
    }

    /// Does what [`add`](Self::add) does for the outlines that are new here, and makes room for them.
    pub(super) fn add_new(&self, node: NodeId, outlines: Vec<Outline>) -> Result<()> {
        let mut new = Vec::new();
        for outline in outlines {
            let Some(key) = outline.id().map(|id| id.key().short()) else { continue };
            if !self.store().knows(key)? && self.store().outline_edition(key)?.is_none() {
                new.push(outline);
            }
        }
        let Some(first) = new.first() else { return Ok(()) };
        for group in &first.groups {
            if !self.store().is_unlisted(group) {
                self.note_use(group);
            }
        }
        self.make_room(new.len(), None)?;
        self.add(node, new)
    }

    /// Brings the outlines into line with the settings and the bans. Set the flag if a ban may have been lifted.
    pub(super) fn sweep(&self, may_editions_rise: bool) -> Result<()> {
        let readable = self.knowledge.readable();
        let bans = self.rules.bans()?;
        for group in self.store().groups_with_outlines()? {
            if !self.knowledge.reads_through() || !readable.has_group(&group) {
                self.forget_group(&group, None)?;
                continue;
            }
            let mut moves = Vec::new();
            for (key, _) in self.store().outlines_in(&group, Period::ALL)? {
                let Some(outline) = self.store().outline(key)? else { continue };
                let edition = bans.edition_of(&outline.from, outline.edition);
                if edition != outline.edition {
                    moves.push((key, edition));
                }
            }
            self.move_each(&moves)?;
            // Only a member can say which edition an article has once a ban is lifted.
            if may_editions_rise {
                self.note_upheaval([group]);
            }
        }
        self.make_room(0, None).map(drop)
    }
}
