//! Reads the log in batches.

use compeer_protocol::ShortKey;

use crate::{
    base::{error::Result, position::Mark},
    store::state::Store,
    view::scoped::{Found, View},
};

/// A position in the log, which moves on with each batch that is read.
#[derive(Debug, Clone, Copy)]
pub struct Follower {
    position: Mark,
    end: Mark,
}

impl Follower {
    /// Starts with the first change after `mark`.
    pub fn after(mark: Mark) -> Self {
        Self { position: mark, end: Mark::END }
    }

    /// Stops at `end`, however far the log has grown.
    pub fn up_to(self, end: Mark) -> Self {
        Self { end, ..self }
    }

    /// Everything up to and including this mark has been read.
    pub fn position(&self) -> Mark {
        self.position
    }

    /// Gives up to `limit` articles that came, changed or went, or `None` once the follower has caught up.
    pub fn next_changes(&mut self, store: &Store, limit: usize) -> Result<Option<Vec<(Mark, ShortKey)>>> {
        let newest = store.last_mark();
        let changes = store.index.read().marks_after(self.position, limit)?;
        let last_read = changes.last().map_or(self.position, |&(mark, _)| mark);
        Ok(self.move_past(changes, last_read, newest))
    }

    /// Reads up to `limit` entries of the log, and gives the articles that those entries brought into the view.
    /// The list is empty if they brought none. The result is `None` only once the follower has caught up.
    pub fn next_arrivals(&mut self, view: &View, limit: usize) -> Result<Option<Vec<(Mark, Found)>>> {
        let newest = view.store.last_mark();
        let (arrivals, last_read) = view.arrivals(self.position, limit)?;
        Ok(self.move_past(arrivals, last_read, newest))
    }

    /// `newest` is where the log ended before the batch was read.
    fn move_past<T>(&mut self, mut batch: Vec<(Mark, T)>, last_read: Mark, newest: Mark) -> Option<Vec<(Mark, T)>> {
        let reached = last_read.min(self.end);
        if reached <= self.position {
            // Some records, such as a second copy of an article, use up a mark without changing anything.
            self.position = self.position.max(newest.min(self.end));
            return None;
        }
        self.position = reached;
        batch.retain(|(mark, _)| *mark <= reached);
        Some(batch)
    }
}
