//! Tells tantivy which article to delete.

use std::{fmt, sync::Arc};

use compeer_protocol::ShortKey;
use parking_lot::Mutex;
use tantivy::{
    DocId, DocSet, Score, SegmentReader, TERMINATED, TantivyError,
    index::SegmentId,
    query::{ConstScorer, EnableScoring, Explanation, Query, Scorer, Weight},
};

use super::columns::Columns;

/// Matches the articles that have this key.
#[derive(Clone)]
pub(super) struct KeyQuery {
    pub(super) key: ShortKey,
    pub(super) last_opened: Arc<LastOpened>,
}

/// The columns of the segment that a deletion last looked in. Tantivy applies all deletions to one segment before it goes
/// on to the next, so this spares opening the columns again for each.
#[derive(Default)]
pub(super) struct LastOpened(Mutex<Option<(SegmentId, Columns)>>);

impl LastOpened {
    pub(super) fn close(&self) {
        *self.0.lock() = None;
    }

    fn docs_with_key(&self, segment: &SegmentReader, key: ShortKey) -> tantivy::Result<Vec<DocId>> {
        let mut last = self.0.lock();
        let columns = match last.take() {
            Some((id, columns)) if id == segment.segment_id() => columns,
            _ => Columns::of(segment)?,
        };
        let docs = columns.docs_with_key(key).collect();
        *last = Some((segment.segment_id(), columns));
        Ok(docs)
    }
}

impl fmt::Debug for KeyQuery {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key.fmt(out)
    }
}

impl Query for KeyQuery {
    fn weight(&self, _: EnableScoring<'_>) -> tantivy::Result<Box<dyn Weight>> {
        Ok(Box::new(self.clone()))
    }
}

impl Weight for KeyQuery {
    fn scorer(&self, segment: &SegmentReader, boost: Score) -> tantivy::Result<Box<dyn Scorer>> {
        let docs = self.last_opened.docs_with_key(segment, self.key)?;
        Ok(Box::new(ConstScorer::new(DocList { docs, position: 0 }, boost)))
    }

    fn explain(&self, _: &SegmentReader, _: DocId) -> tantivy::Result<Explanation> {
        Err(TantivyError::InvalidArgument("a key has no score to explain".into()))
    }
}

/// Articles in rising order, in the form in which tantivy takes them.
struct DocList {
    docs: Vec<DocId>,
    position: usize,
}

impl DocSet for DocList {
    fn advance(&mut self) -> DocId {
        self.position += 1;
        self.doc()
    }

    fn doc(&self) -> DocId {
        self.docs.get(self.position).copied().unwrap_or(TERMINATED)
    }

    fn size_hint(&self) -> u32 {
        self.docs.len() as u32
    }
}
