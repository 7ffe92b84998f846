//! Writes changes to the search index, and commits them.

use std::collections::BTreeSet;

use compeer_protocol::ShortKey;
use tantivy::{IndexWriter, TantivyDocument, indexer::IndexWriterOptions};

use super::{
    catalogue::{Catalogue, Unread},
    key_query::KeyQuery,
};
use crate::base::{error::Result, position::Mark};

/// Each indexing thread writes out a segment when it has filled this much memory.
const MEMORY_BYTES: usize = 64 << 20;
/// At most this many damaged articles are remembered, to be tried again. That is two packs of ordinary articles.
const MAX_UNREAD: usize = 65_536;

/// Changes to the index that are not committed yet.
pub(crate) struct Draft {
    pub(crate) writer: IndexWriter,
    pub(crate) indexed: Mark,
    pub(crate) unread: Unread,
}

impl Draft {
    pub(crate) fn add(&mut self, document: TantivyDocument) -> Result<()> {
        if let Err(error) = self.writer.add_document(document) {
            // This error says only that the writer's thread has ended. Waiting for the thread gives the cause.
            self.writer.prepare_commit()?;
            return Err(error.into());
        }
        Ok(())
    }

    pub(crate) fn delete(&mut self, key: ShortKey) -> Result<()> {
        self.writer.delete_query(Box::new(KeyQuery(key)))?;
        self.unread.remove(&key);
        Ok(())
    }

    pub(crate) fn note_unread(&mut self, key: ShortKey) {
        if self.unread.len() < MAX_UNREAD {
            self.unread.insert(key);
            if self.unread.len() == MAX_UNREAD {
                tracing::warn!(
                    "search passes over many damaged articles: run `compeer verify`, then `compeer reindex`"
                );
            }
        }
    }
}

impl Catalogue {
    pub(crate) fn draft(&self, threads: usize) -> Result<Draft> {
        let options = IndexWriterOptions::builder().memory_budget_per_thread(MEMORY_BYTES).num_worker_threads(threads);
        let writer = self.index.writer_with_options(options.num_merge_threads(1).build())?;
        let unread = self.unread.lock().clone();
        Ok(Draft { writer, indexed: *self.committed.lock(), unread })
    }

    pub(crate) fn commit(&self, draft: &mut Draft) -> Result<()> {
        let mut commit = draft.writer.prepare_commit()?;
        commit.set_payload(&self.payload(draft.indexed, draft.unread.clone())?);
        commit.commit()?;
        *self.committed.lock() = draft.indexed;
        self.unread.lock().clone_from(&draft.unread);
        self.publish(draft.indexed)
    }

    /// Deletes these articles, and rewrites every segment with deletions,
    /// so that none of their words stays on the disk.
    pub(crate) fn erase(&self, keys: &BTreeSet<ShortKey>) -> Result<()> {
        let mut draft = self.draft(1)?;
        draft.writer.set_merge_policy(Box::new(tantivy::indexer::NoMergePolicy));
        for &key in keys {
            draft.delete(key)?;
        }
        self.commit(&mut draft)?;
        // A segment's files are kept for as long as anything describes it, so only the ids are held.
        let segments = self.index.searchable_segment_metas()?.into_iter();
        let with_deletes: Vec<_> =
            segments.filter(|segment| segment.has_deletes()).map(|segment| segment.id()).collect();
        for segment in with_deletes {
            draft.writer.merge(&[segment]).wait()?;
        }
        self.publish(draft.indexed)?;
        draft.writer.garbage_collect_files().wait()?;
        Ok(())
    }
}
