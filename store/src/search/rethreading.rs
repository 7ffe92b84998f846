//! Keeps the threads in the search index right when an article comes after its replies.

use std::collections::{BTreeMap, HashSet};

use compeer_protocol::ShortKey;
use tantivy::DocId;

use super::{matching::Segment, threads::MAX_THREAD};
use crate::{
    base::error::Result,
    index::search::{
        catalogue::{Catalogue, Snapshot},
        columns::Match,
        schema::halves,
        thread_members::{docs_awaiting, root_value},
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

/// The values of an article's fields for threads.
#[derive(Clone, Copy)]
pub(super) struct Placement {
    pub(super) root: u64,
    pub(super) awaited_parent: Option<u64>,
}

impl<'a> Threading<'a> {
    pub(super) fn new(store: &'a Store, catalogue: &Catalogue) -> Self {
        let committed = catalogue.state.lock().clone();
        Self { lineage: Lineage::new(store), committed, examined: HashSet::new(), doubtful: BTreeMap::new() }
    }

    /// Places an article that is being indexed, and notes the articles that may now belong in its thread too.
    pub(super) fn add(&mut self, article: &Kin) -> Result<Placement> {
        let root = root_value(&*self.lineage.root_of(article)?);
        if self.committed.searcher.num_docs() > 0 {
            let mut others: Vec<_> =
                self.lineage.roots_without(article)?.into_iter().map(|key| halves(key)[0]).collect();
            let as_parent = root_value(article.id());
            let replies = self.find_committed(|segment| docs_awaiting(segment.reader, as_parent))?;
            others.extend(replies.into_iter().map(|(_, reply_root)| reply_root));
            for other in others.into_iter().filter(|&other| other != root) {
                self.doubt_thread(other)?;
            }
        }
        let awaited_parent = self.lineage.missing_parent(article)?.map(root_value).filter(|&parent| parent != root);
        Ok(Placement { root, awaited_parent })
    }

    fn doubt_thread(&mut self, root: u64) -> Result<()> {
        if !self.examined.contains(&root) {
            let articles = self.find_committed(|segment| Ok(segment.columns.docs_with_root(root)))?;
            self.examined.extend(articles.first().map(|_| root));
            self.doubtful.extend(articles);
        }
        Ok(())
    }

    /// The key and the root of each committed article that `find` gives for its segment.
    fn find_committed<'s, Docs: Iterator<Item = DocId>>(
        &'s self,
        find: impl Fn(Segment<'s>) -> Result<Docs>,
    ) -> Result<Vec<(ShortKey, u64)>> {
        let mut articles = Vec::new();
        for (reader, columns) in self.committed.searcher.segment_readers().iter().zip(&*self.committed.columns) {
            let docs = find(Segment { reader, columns })?.filter(|&doc| !reader.is_deleted(doc));
            let matches = docs.take(MAX_THREAD - articles.len()).map(|doc| Match { columns, doc });
            articles.extend(matches.map(|found| (found.key(), found.root())));
        }
        Ok(articles)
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
