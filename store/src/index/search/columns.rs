//! What one segment of the index has of each of its articles, besides words.

use std::{hash::Hash, sync::Arc};

use compeer_protocol::{Day, Edition, ShortKey, Time, pyramid::Period};
use rustc_hash::FxHashMap;
use tantivy::{DocId, SegmentReader, columnar::ColumnValues};

use super::schema::FIELDS;
use crate::{base::error::Result, index::groups::GroupId};

/// A common word has a match in nearly every article, and each is counted three ways. So that this takes no hashing or
/// decoding, what is counted is kept in memory, as places in these lists.
pub(crate) struct Columns {
    key: [Arc<dyn ColumnValues>; 2],
    time: Arc<dyn ColumnValues<i64>>,
    root: Arc<dyn ColumnValues>,
    rows: Vec<Row>,
    pub(crate) months: Vec<Period>,
    pub(crate) authors: Vec<u64>,
    /// Each set of groups that some article is filed in.
    pub(crate) filings: Vec<Vec<GroupId>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) author: u32,
    pub(crate) filing: u32,
    pub(crate) month: u16,
    pub(crate) edition: Edition,
}

/// An article in the index.
#[derive(Clone, Copy)]
pub(crate) struct Match<'a> {
    pub(crate) columns: &'a Columns,
    pub(crate) doc: DocId,
}

/// Numbers values in the order in which they first come.
struct Places<T>(FxHashMap<T, u32>, Vec<T>);

impl<T: Hash + Eq + Clone> Places<T> {
    fn new() -> Self {
        Self(FxHashMap::default(), Vec::new())
    }

    fn of(&mut self, value: &T) -> u32 {
        self.0.get(value).copied().unwrap_or_else(|| {
            self.1.push(value.clone());
            *self.0.entry(value.clone()).or_insert(self.1.len() as u32 - 1)
        })
    }
}

impl Columns {
    pub(crate) fn of(segment: &SegmentReader) -> Result<Self> {
        let (fields, all) = (&*FIELDS, segment.fast_fields());
        let one = |field| Result::Ok(all.u64(fields.name(field))?.first_or_default_col(0));
        let (edition, day, author) = (one(fields.edition)?, one(fields.day)?, one(fields.author)?);
        let groups = all.u64(fields.name(fields.group))?;
        let (mut months, mut authors, mut filings) = (Places::new(), Places::new(), Places::new());
        let (mut days, mut filing) = (FxHashMap::default(), Vec::new());
        let row = |doc| {
            filing.splice(.., groups.values_for_doc(doc).map(|id| GroupId(id as u32)));
            let month_of = |&code: &u64| {
                months.of(&Period::holding(Day::from_code(code as u32).unwrap_or(Day::UNDATED))[2]) as u16
            };
            Row {
                author: authors.of(&author.get_val(doc)),
                filing: filings.of(&filing),
                month: *days.entry(day.get_val(doc)).or_insert_with_key(month_of),
                edition: Edition::ALL.get(edition.get_val(doc) as usize).copied().unwrap_or(Edition::Raw),
            }
        };
        Ok(Self {
            rows: (0..segment.max_doc()).map(row).collect(),
            key: [one(fields.key_high)?, one(fields.key_low)?],
            time: all.i64(fields.name(fields.time))?.first_or_default_col(0),
            root: one(fields.root)?,
            months: months.1,
            authors: authors.1,
            filings: filings.1,
        })
    }
}

impl Match<'_> {
    pub(crate) fn key_high(self) -> u64 {
        self.columns.key[0].get_val(self.doc)
    }

    pub(crate) fn key(self) -> ShortKey {
        (u128::from(self.key_high()) << 64 | u128::from(self.columns.key[1].get_val(self.doc))).to_be_bytes().into()
    }

    pub(crate) fn row(self) -> Row {
        self.columns.rows[self.doc as usize]
    }

    pub(crate) fn time(self) -> Time {
        Time(self.columns.time.get_val(self.doc))
    }

    pub(crate) fn root(self) -> u64 {
        self.columns.root.get_val(self.doc)
    }
}
