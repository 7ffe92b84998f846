//! Writes changes to the search index, and commits them.

use std::{collections::BTreeSet, sync::Arc};

use compeer_protocol::ShortKey;
use tantivy::{
    IndexWriter, TantivyDocument,
    index::SegmentMeta,
    indexer::{IndexWriterOptions, LogMergePolicy},
};

use super::{
    catalogue::{Catalogue, Unread},
    key_query::{KeyQuery, LastOpened},
};
use crate::base::{error::Result, position::Mark};

/// Each indexing thread writes out a segment when it has filled this much memory.
const MEMORY_BYTES: usize = 64 << 20;
/// At most this many damaged articles are remembered, to be tried again. That is two packs of ordinary articles.
const MAX_UNREAD: usize = 65_536;

/// Tantivy merges this many segments at a time.
const SEGMENTS_IN_MERGE: u64 = 8;
const BYTES_FOR_AN_ARTICLE: u64 = 800;

/// Changes to the index that are not committed yet.
pub(crate) struct Draft {
    pub(crate) writer: IndexWriter,
    pub(crate) indexed: Mark,
    pub(crate) unread: Unread,
    last_opened: Arc<LastOpened>,
}

impl Draft {
    /// Keeps each merge from writing much more than this many bytes.
    pub(crate) fn limit_merges(&self, bytes: u64) {
        let mut policy = LogMergePolicy::default();
        policy.set_max_docs_before_merge((bytes / (SEGMENTS_IN_MERGE * BYTES_FOR_AN_ARTICLE)) as usize);
        self.writer.set_merge_policy(Box::new(policy));
    }

    pub(crate) fn add(&mut self, document: TantivyDocument) -> Result<()> {
        if let Err(error) = self.writer.add_document(document) {
            // This error says only that the writer's thread has ended. Waiting for the thread gives the cause.
            self.writer.prepare_commit()?;
            return Err(error.into());
        }
        Ok(())
    }

    pub(crate) fn delete(&mut self, key: ShortKey) -> Result<()> {
        self.writer.delete_query(Box::new(KeyQuery { key, last_opened: self.last_opened.clone() }))?;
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
    /// Starts from the last commit, and deletes whatever a failed or interrupted draft has written since.
    pub(crate) fn draft(&self, threads: usize) -> Result<Draft> {
        let options = IndexWriterOptions::builder().memory_budget_per_thread(MEMORY_BYTES).num_worker_threads(threads);
        let writer = self.index.writer_with_options(options.num_merge_threads(1).build())?;
        // A commit that is made again uses the same name for its file of deletions, and tantivy never overwrites a file.
        writer.garbage_collect_files().wait()?;
        let unread = self.unread.lock().clone();
        Ok(Draft { writer, indexed: *self.committed.lock(), unread, last_opened: Arc::default() })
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
        self.rewrite_segments(draft, SegmentMeta::has_deletes)
    }

    /// Rewrites the segments of which an eighth or more has been deleted, to give that room back.
    pub(crate) fn shrink(&self) -> Result<()> {
        let draft = self.draft(1)?;
        draft.writer.set_merge_policy(Box::new(tantivy::indexer::NoMergePolicy));
        self.rewrite_segments(draft, |segment| {
            segment.has_deletes() && segment.num_deleted_docs() >= segment.max_doc() / 8
        })
    }

    fn rewrite_segments(&self, mut draft: Draft, is_due: fn(&SegmentMeta) -> bool) -> Result<()> {
        // A mapped file would keep its room on the disk.
        draft.last_opened.close();
        // A segment's files are kept for as long as anything describes it, so only the ids are held.
        let segments = self.index.searchable_segment_metas()?.into_iter();
        let due: Vec<_> = segments.filter(is_due).map(|segment| segment.id()).collect();
        for segment in due {
            draft.writer.merge(&[segment]).wait()?;
            // The old files go only once no search uses them, and there may be no room for a second copy of all.
            self.publish(draft.indexed)?;
            draft.writer.garbage_collect_files().wait()?;
        }
        self.publish(draft.indexed)?;
        draft.writer.garbage_collect_files().wait()?;
        Ok(())
    }
}
