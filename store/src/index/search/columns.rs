//! What one segment of the index has of each of its articles, besides words.

use std::{hash::Hash, sync::Arc};

use compeer_protocol::{Day, Edition, ShortKey, Time, pyramid::Period};
use rustc_hash::FxHashMap;
use tantivy::{DocId, SegmentReader, columnar::ColumnValues};

use super::schema::FIELDS;
use crate::{base::error::Result, index::groups::GroupId};

/// What searches count and sort by, for one segment. A common word matches nearly every article, and each match is
/// counted three ways. To spare hashing and decoding there, a [`Row`] in memory holds positions in the lists below.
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

/// One article's edition, and its positions in the lists of its segment's [`Columns`].
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub(crate) author: u32,
    pub(crate) filing: u32,
    pub(crate) month: u16,
    pub(crate) edition: Edition,
}

/// An article in the search index.
#[derive(Clone, Copy)]
pub(crate) struct Match<'a> {
    pub(crate) columns: &'a Columns,
    pub(crate) doc: DocId,
}

/// A list of distinct values, in the order in which they first came.
struct Distinct<T> {
    values: Vec<T>,
    positions: FxHashMap<T, u32>,
}

impl<T: Hash + Eq + Clone> Distinct<T> {
    fn new() -> Self {
        Self { values: Vec::new(), positions: FxHashMap::default() }
    }

    /// Adds a value if it is new, and gives its position.
    fn intern(&mut self, value: &T) -> u32 {
        if let Some(&position) = self.positions.get(value) {
            return position;
        }
        let position = self.values.len() as u32;
        self.values.push(value.clone());
        self.positions.insert(value.clone(), position);
        position
    }
}

impl Columns {
    pub(crate) fn of(segment: &SegmentReader) -> Result<Self> {
        let fields = &*FIELDS;
        let all = segment.fast_fields();
        let column = |field| Result::Ok(all.u64(fields.name(field))?.first_or_default_col(0));
        let edition = column(fields.edition)?;
        let day = column(fields.day)?;
        let author = column(fields.author)?;
        let groups = all.u64(fields.name(fields.group))?;

        let mut months = Distinct::new();
        let mut authors = Distinct::new();
        let mut filings = Distinct::new();
        let mut month_by_day = FxHashMap::default();
        let mut filing = Vec::new();
        let mut rows = Vec::with_capacity(segment.max_doc() as usize);
        for doc in 0..segment.max_doc() {
            filing.clear();
            filing.extend(groups.values_for_doc(doc).map(|id| GroupId(id as u32)));
            let day_code = day.get_val(doc);
            let month = match month_by_day.get(&day_code) {
                Some(&month) => month,
                None => {
                    let [_, _, period, _] = Period::holding(Day::from_code(day_code as u32).unwrap_or(Day::UNDATED));
                    let month = months.intern(&period) as u16;
                    month_by_day.insert(day_code, month);
                    month
                }
            };
            rows.push(Row {
                author: authors.intern(&author.get_val(doc)),
                filing: filings.intern(&filing),
                month,
                edition: Edition::ALL.get(edition.get_val(doc) as usize).copied().unwrap_or(Edition::Raw),
            });
        }
        Ok(Self {
            rows,
            key: [column(fields.key_high)?, column(fields.key_low)?],
            time: all.i64(fields.name(fields.time))?.first_or_default_col(0),
            root: column(fields.root)?,
            months: months.values,
            authors: authors.values,
            filings: filings.values,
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
