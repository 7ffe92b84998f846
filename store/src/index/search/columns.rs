//! What one segment of the index has of each of its articles, besides words. All of it is read from mapped files.

use std::sync::Arc;

use compeer_protocol::{ShortKey, Time};
use tantivy::{DocId, SegmentReader, columnar::ColumnValues};

use super::{rows::Rows, schema::FIELDS};
use crate::base::error::Result;

/// What searches count and sort by, for one segment.
pub(crate) struct Columns {
    pub(crate) rows: Rows,
    key: [Arc<dyn ColumnValues>; 2],
    time: Arc<dyn ColumnValues<i64>>,
    root: Arc<dyn ColumnValues>,
}

/// An article in the search index.
#[derive(Clone, Copy)]
pub(crate) struct Match<'a> {
    pub(crate) columns: &'a Columns,
    pub(crate) doc: DocId,
}

impl Columns {
    pub(crate) fn of(segment: &SegmentReader) -> Result<Self> {
        let fields = &*FIELDS;
        let all = segment.fast_fields();
        // Every article has one value in each column, so an article's number is also the position of its value.
        let column = |field| Result::Ok(all.u64(fields.name(field))?.values);
        Ok(Self {
            rows: Rows::of(segment)?,
            key: [column(fields.key_high)?, column(fields.key_low)?],
            time: all.i64(fields.name(fields.time))?.values,
            root: column(fields.root)?,
        })
    }

    /// Gives the times of these articles, in seconds. This is quicker than calling [`Match::time`] for each.
    pub(crate) fn times(&self, docs: &[DocId]) -> Vec<i64> {
        let mut times = vec![0; docs.len()];
        self.time.get_vals(docs, &mut times);
        times
    }
}

impl Match<'_> {
    pub(crate) fn key_high(self) -> u64 {
        self.columns.key[0].get_val(self.doc)
    }

    pub(crate) fn key(self) -> ShortKey {
        (u128::from(self.key_high()) << 64 | u128::from(self.columns.key[1].get_val(self.doc))).to_be_bytes().into()
    }

    pub(crate) fn time(self) -> Time {
        Time(self.columns.time.get_val(self.doc))
    }

    pub(crate) fn root(self) -> u64 {
        self.columns.root.get_val(self.doc)
    }
}
