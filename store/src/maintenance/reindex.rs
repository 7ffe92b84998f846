//! Builds a new index beside the one in use, and then puts it in that one's place.

use std::fs;

use compeer_protocol::{Edition, Time};
use parking_lot::RwLock;

use crate::{
    archive::event::Event,
    base::{
        error::{At, Error, Result},
        place::Place,
        position::Seq,
    },
    index::{articles::Index, recovery, rows::Progress},
    store::state::{INDEX, Store, Writer},
};

/// A rebuilt index has this name until it is whole.
const DRAFT: &str = "articles.new";
/// Writers are made to wait once the new index lacks only so many records and frames, or else after [`MAX_PASSES`].
const FEW_RECORDS: u64 = 4096;
const FEW_FRAMES: u64 = 8;
const MAX_PASSES: usize = 16;

struct Draft {
    index: RwLock<Index>,
    /// The draft has the groups that the old index has in the places before this one.
    carried_places: u32,
}

impl Draft {
    /// Gives the old index's newer groups the same places here, since open views know groups by their places.
    /// The groups' counters come along, to cover numbers whose records have been lost.
    fn carry_over(&mut self, old: &Index) -> Result<()> {
        if !self.index.get_mut().groups.carry_over(&old.groups, self.carried_places) {
            return Err(Error::Refused("the groups changed while the index was rebuilt: try again".into()));
        }
        self.carried_places = old.groups.places();
        Ok(())
    }
}

impl Store {
    /// Rebuilds the index from the archive. Reading and writing go on meanwhile, but for a moment at the end.
    pub fn reindex(&self, now: Time) -> Result<()> {
        let _alone = self.reindexing.lock();
        self.check_room_for_second_index()?;
        let mut draft = self.first_pass()?;
        for _ in 1..MAX_PASSES {
            let old = self.index.read();
            let Progress { seq, frame, .. } = old.progress;
            let reached = &draft.index.get_mut().progress;
            if seq.0 <= reached.seq.0 + FEW_RECORDS && frame <= reached.frame + FEW_FRAMES {
                break;
            }
            draft.carry_over(&old)?;
            drop(old);
            recovery::catch_up_to(&draft.index, &*self.archive, seq, frame)?;
            Index::flush(&draft.index)?;
        }
        let writer = &mut *self.writer.lock();
        draft.carry_over(&self.index.read())?;
        draft.index.get_mut().groups.extend_places(draft.carried_places);
        let mut fresh = draft.index;
        recovery::catch_up(&fresh, &*self.archive)?;
        let has_lost = fresh.get_mut().progress.totals.articles(Edition::Raw) < self.totals().articles(Edition::Raw);
        if has_lost && !self.is_read_only() {
            self.journal_losses(writer, &fresh, now)?;
        }
        Index::flush(&fresh)?;
        self.replace_index(writer, fresh.into_inner())
    }

    /// Indexes all that the old index has at this moment.
    fn first_pass(&self) -> Result<Draft> {
        let mut draft = Draft { index: RwLock::new(Index::create(&self.tables.join(DRAFT))?), carried_places: 0 };
        let mut old = self.index.write();
        let Progress { seq, frame, floor, forgotten_names, .. } = old.progress;
        draft.carry_over(&old)?;
        let fresh = draft.index.get_mut();
        fresh.groups.extend_places(draft.carried_places);
        fresh.progress.floor = floor;
        // The draft will meet the forgotten names again, so the old index leaves it the next places for them.
        old.groups.extend_places(draft.carried_places.saturating_add(forgotten_names));
        drop(old);
        recovery::catch_up_to(&draft.index, &*self.archive, seq, frame)?;
        Index::flush(&draft.index)?;
        Ok(draft)
    }

    /// Writes down which articles the old index has and the archive has lost, and has the new index take that in.
    fn journal_losses(&self, writer: &mut Writer, fresh: &RwLock<Index>, now: Time) -> Result<()> {
        let is_gone = |_, key| Ok(fresh.read().held(key)?.is_none());
        let mut frames = self.index.read().losses(Seq(1)..Seq(u64::MAX), is_gone)?;
        frames.push(vec![Event::Spent { numbers: fresh.read().groups.last_numbers() }]);
        // The old index will be behind, and must take no more.
        writer.is_index_behind = true;
        recovery::append(&*self.archive, frames, self.last_seq(), now)?;
        recovery::catch_up(fresh, &*self.archive)?;
        Ok(())
    }

    /// Puts a rebuilt index in the old one's place, in memory and on the disk.
    fn replace_index(&self, writer: &mut Writer, fresh: Index) -> Result<()> {
        let index = &mut *self.index.write();
        // If any step fails, the store takes no more writes until it is restarted.
        writer.is_index_behind = true;
        *index = fresh;
        if let Place::Folder(folder) = &self.tables {
            // An index must be closed to be moved, so an empty one stands in for it while the lock is held.
            *index = Index::load(&Place::Memory(Default::default()))?;
            self.tables.join(INDEX).discard()?;
            fs::rename(folder.join(DRAFT), folder.join(INDEX)).at(folder)?;
            *index = Index::load(&self.tables.join(INDEX))?;
            index.kv.limit_merges(&self.allowance.merge_bytes);
        }
        writer.is_index_behind = false;
        self.ledger.start_epoch(index.progress.epoch)
    }
}
