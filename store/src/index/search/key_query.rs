//! Finds an article in the search index by its key.

use compeer_protocol::ShortKey;
use tantivy::{
    DocId, DocSet, Score, SegmentReader, TERMINATED, TantivyError, Term,
    query::{ConstScorer, EnableScoring, Explanation, Query, Scorer, Weight},
    schema::IndexRecordOption,
};

use super::schema::{FIELDS, halves, key_prefix};

/// Matches the articles that have this key.
/// Only a prefix of each key is indexed, so the articles with that prefix are checked against the key's columns.
#[derive(Debug, Clone)]
pub(super) struct KeyQuery(pub(super) ShortKey);

impl Query for KeyQuery {
    fn weight(&self, _: EnableScoring<'_>) -> tantivy::Result<Box<dyn Weight>> {
        Ok(Box::new(self.clone()))
    }
}

/// Deleted articles are among them.
pub(crate) fn docs_with_key(segment: &SegmentReader, key: ShortKey) -> tantivy::Result<Vec<DocId>> {
    let fields = &*FIELDS;
    let prefix = Term::from_field_bytes(fields.key_prefix, &key_prefix(key));
    let postings = segment.inverted_index(fields.key_prefix)?.read_postings(&prefix, IndexRecordOption::Basic)?;
    let Some(mut postings) = postings else { return Ok(Vec::new()) };

    let highs = segment.fast_fields().u64(fields.name(fields.key_high))?;
    let lows = segment.fast_fields().u64(fields.name(fields.key_low))?;
    let [high, low] = halves(key);
    let mut docs = Vec::new();
    while postings.doc() != TERMINATED {
        let doc = postings.doc();
        if highs.first(doc) == Some(high) && lows.first(doc) == Some(low) {
            docs.push(doc);
        }
        postings.advance();
    }
    Ok(docs)
}

impl Weight for KeyQuery {
    fn scorer(&self, segment: &SegmentReader, boost: Score) -> tantivy::Result<Box<dyn Scorer>> {
        Ok(Box::new(ConstScorer::new(DocList { docs: docs_with_key(segment, self.0)?, position: 0 }, boost)))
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
