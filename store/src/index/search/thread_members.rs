//! Names threads in the search index, and finds the replies that wait for their parent.

use std::iter;

use compeer_protocol::MessageId;
use tantivy::{DocId, DocSet, SegmentReader, TERMINATED, TantivyError, Term, schema::IndexRecordOption};

use super::schema::{FIELDS, halves};
use crate::base::error::Result;

/// What stands for a thread in the search index.
pub(crate) fn root_value(root: &MessageId) -> u64 {
    halves(root.key().short())[0]
}

/// The articles that were indexed while this parent was missing. Deleted articles are among them.
pub(crate) fn docs_awaiting(segment: &SegmentReader, parent: u64) -> Result<impl Iterator<Item = DocId> + use<>> {
    let field = FIELDS.awaited_parent;
    let term = Term::from_field_u64(field, parent);
    let postings = segment.inverted_index(field)?.read_postings(&term, IndexRecordOption::Basic);
    let mut postings = postings.map_err(TantivyError::from)?;
    Ok(iter::from_fn(move || {
        let postings = postings.as_mut().filter(|postings| postings.doc() != TERMINATED)?;
        let doc = postings.doc();
        postings.advance();
        Some(doc)
    }))
}
