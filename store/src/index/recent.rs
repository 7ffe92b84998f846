//! Remembers the articles that came last. Every peer offers each new article, so nearly all offers are of these.

use compeer_protocol::{Grade, ShortKey};
use foldhash::HashMap;

/// Between one and two times this many articles are remembered, in at most 10 MB.
const GENERATION: usize = 200_000;

/// The grades of recent articles. An article is in here only while it is held.
#[derive(Default)]
pub(crate) struct Recent {
    newer: HashMap<ShortKey, Grade>,
    older: HashMap<ShortKey, Grade>,
}

impl Recent {
    pub(crate) fn grade(&self, key: ShortKey) -> Option<Grade> {
        self.newer.get(&key).or_else(|| self.older.get(&key)).copied()
    }

    pub(super) fn insert(&mut self, key: ShortKey, grade: Grade) {
        if self.newer.len() >= GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key, grade);
    }

    pub(super) fn remove(&mut self, key: ShortKey) {
        self.newer.remove(&key);
        self.older.remove(&key);
    }
}
