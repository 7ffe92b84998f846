//! Finds the articles of one thread in a segment of the search index.

use std::iter;

use compeer_protocol::MessageId;
use tantivy::{DocId, DocSet, SegmentReader, TERMINATED, TantivyError, Term, schema::IndexRecordOption};

use super::schema::{FIELDS, halves};
use crate::base::error::Result;

/// What stands for a thread in the search index.
pub(crate) fn root_value(root: &MessageId) -> u64 {
    halves(root.key().short())[0]
}

/// Deleted articles are among them.
pub(crate) fn docs_with_root(segment: &SegmentReader, root: u64) -> Result<impl Iterator<Item = DocId> + use<>> {
    let term = Term::from_field_u64(FIELDS.root, root);
    let postings = segment.inverted_index(FIELDS.root)?.read_postings(&term, IndexRecordOption::Basic);
    let mut postings = postings.map_err(TantivyError::from)?;
    Ok(iter::from_fn(move || {
        let postings = postings.as_mut().filter(|postings| postings.doc() != TERMINATED)?;
        let doc = postings.doc();
        postings.advance();
        Some(doc)
    }))
}
