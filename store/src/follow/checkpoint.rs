//! Remembers across restarts how far a follower has come.

use std::sync::Arc;

use compeer_protocol::Time;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

use crate::{
    base::{error::Result, position::Mark},
    store::{change::Change, state::Store},
};

/// The topic of the journal's facts. It is part of the storage format.
const TOPIC: &str = "cursor";

/// Where one follower's position is saved.
///
/// The position is saved often in the ledger, which is cheap but can be lost, and now and then in the journal,
/// which cannot. The later of the two counts, so a lost ledger only repeats some work.
pub struct Checkpoint {
    store: Arc<Store>,
    id: String,
}

/// A follower's position, with its owner's record of the work so far.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Saved<Record> {
    /// Everything up to and including this mark has been dealt with.
    pub mark: Mark,
    /// The owner's record is kept in the ledger only, and starts afresh if the ledger is lost.
    pub record: Record,
}

impl Checkpoint {
    /// No other follower may ever have the same `id`, or it would start from this one's position.
    pub fn new(store: Arc<Store>, id: impl Into<String>) -> Self {
        Self { store, id: id.into() }
    }

    /// The position of the slowest of the followers whose ids start with one of these words, if there are any.
    pub fn slowest(store: &Arc<Store>, kinds: &[&str]) -> Result<Option<Mark>> {
        let mut marks = Vec::new();
        for (id, _) in store.facts::<Mark>(TOPIC)? {
            if kinds.iter().any(|kind| id.starts_with(kind)) {
                marks.push(Self::new(store.clone(), id).load::<IgnoredAny>()?.mark);
            }
        }
        Ok(marks.into_iter().min())
    }

    /// Gives what was last saved. A new follower is at the start of the log.
    pub fn load<Record: Default + DeserializeOwned>(&self) -> Result<Saved<Record>> {
        let mut saved: Saved<Record> = self.store.note(&self.id)?.unwrap_or_default();
        saved.mark = saved.mark.max(self.in_journal()?.unwrap_or_default());
        Ok(saved)
    }

    /// Saves to the ledger, without waiting for the disk.
    pub fn save<Record: Serialize>(&self, saved: &Saved<Record>) -> Result<()> {
        self.store.set_note(&self.id, saved)
    }

    /// Saves the position to the journal, unless the journal already has this one or a later one.
    pub fn save_durably(&self, mark: Mark, now: Time) -> Result<()> {
        if self.in_journal()? >= Some(mark) {
            return Ok(());
        }
        self.store.change(vec![self.starting_at(mark)], now)
    }

    /// The position that the journal has, if any.
    pub fn in_journal(&self) -> Result<Option<Mark>> {
        self.store.fact(TOPIC, &self.id)
    }

    /// The change that gives a new follower its first position. Commit it with the fact that creates the follower.
    pub fn starting_at(&self, mark: Mark) -> Change {
        Change::fact(TOPIC, &self.id, Some(&mark))
    }

    /// The change that removes the position from the journal.
    pub fn removal(&self) -> Change {
        Change::fact(TOPIC, &self.id, None::<&Mark>)
    }
}
