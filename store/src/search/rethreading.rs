//! Keeps the threads in the search index right when an article comes after its replies.

use std::collections::{BTreeMap, HashSet};

use compeer_protocol::ShortKey;

use super::threads::MAX_THREAD;
use crate::{
    base::error::Result,
    index::search::{
        catalogue::{Catalogue, Snapshot},
        columns::Match,
        schema::halves,
        thread_members::{docs_with_root, root_value},
    },
    store::state::Store,
    view::lineage::{Kin, Lineage},
};

/// The work on threads from one commit of the search index to the next.
pub(super) struct Threading<'a> {
    lineage: Lineage<'a>,
    committed: Snapshot,
    /// The roots whose articles have been noted in `doubtful`.
    examined: HashSet<u64>,
    /// The articles that a new one may have put into another thread, each with the root that the index has for it.
    doubtful: BTreeMap<ShortKey, u64>,
}

impl<'a> Threading<'a> {
    pub(super) fn new(store: &'a Store, catalogue: &Catalogue) -> Self {
        let committed = catalogue.state.lock().clone();
        Self { lineage: Lineage::new(store), committed, examined: HashSet::new(), doubtful: BTreeMap::new() }
    }

    /// Gives the root of an article that is being indexed, and notes the articles that may now belong there too.
    pub(super) fn add(&mut self, article: &Kin) -> Result<u64> {
        let root = root_value(&*self.lineage.root_of(article)?);
        if self.committed.searcher.num_docs() > 0 {
            for key in self.lineage.roots_without(article)? {
                let [other, _] = halves(key);
                if other != root && !self.examined.contains(&other) {
                    self.doubt_thread(other)?;
                }
            }
        }
        Ok(root)
    }

    fn doubt_thread(&mut self, root: u64) -> Result<()> {
        for (segment, columns) in self.committed.searcher.segment_readers().iter().zip(&*self.committed.columns) {
            for doc in docs_with_root(segment, root)?.filter(|&doc| !segment.is_deleted(doc)).take(MAX_THREAD) {
                self.doubtful.insert(Match { columns, doc }.key(), root);
                self.examined.insert(root);
            }
        }
        Ok(())
    }

    /// Takes the articles that the index has in the wrong thread.
    pub(super) fn take_misplaced(&mut self) -> Result<Vec<ShortKey>> {
        let mut misplaced = Vec::new();
        for (key, old_root) in std::mem::take(&mut self.doubtful) {
            let Some(article) = self.lineage.kin(key)? else { continue };
            if root_value(&*self.lineage.root_of(&article)?) != old_root {
                misplaced.push(key);
            }
        }
        Ok(misplaced)
    }
}
