//! Gives each search a fixed state of the search index, with the articles that have changed since it was written.

use std::sync::Arc;

use crate::{
    base::error::Result,
    follow::follower::Follower,
    index::search::{
        catalogue::{Catalogue, Snapshot},
        schema::halves,
    },
    store::state::Store,
};

const MARKS_AT_ONCE: usize = 4096;

impl Catalogue {
    /// Reads the log to its end, noting each article that has moved or gone, and gives the resulting state.
    pub(crate) fn snapshot(&self, store: &Store) -> Result<Snapshot> {
        let state = &mut *self.state.lock();
        let end = store.last_mark();
        let mut follower = Follower::after(state.examined).up_to(end);
        while follower.position() < end
            && let Some(changes) = follower.next_changes(store, MARKS_AT_ONCE)?
        {
            for (mark, key) in changes {
                let is_arrival = mark.step == 0;
                if !is_arrival {
                    let [high, _] = halves(key);
                    Arc::make_mut(&mut state.stale).insert(high, mark);
                }
            }
        }
        state.examined = follower.position();
        Ok(state.clone())
    }
}
