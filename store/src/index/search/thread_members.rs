//! Finds the articles of one thread in a segment of the search index.

use std::iter;

use compeer_protocol::MessageId;
use tantivy::{
    DocId, DocSet, SegmentReader, TERMINATED, TantivyError, Term,
    schema::{Field, IndexRecordOption},
};

use super::schema::halves;
use crate::base::error::Result;

/// What stands for a thread in the search index.
pub(crate) fn root_value(root: &MessageId) -> u64 {
    halves(root.key().short())[0]
}

/// The articles that have this value in a field. Deleted articles are among them.
pub(crate) fn docs_with(
    segment: &SegmentReader,
    field: Field,
    value: u64,
) -> Result<impl Iterator<Item = DocId> + use<>> {
    let term = Term::from_field_u64(field, value);
    let postings = segment.inverted_index(field)?.read_postings(&term, IndexRecordOption::Basic);
    let mut postings = postings.map_err(TantivyError::from)?;
    Ok(iter::from_fn(move || {
        let postings = postings.as_mut().filter(|postings| postings.doc() != TERMINATED)?;
        let doc = postings.doc();
        postings.advance();
        Some(doc)
    }))
}
