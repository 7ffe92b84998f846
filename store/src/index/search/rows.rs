//! Reads the file that each segment has for counting: one row of fixed width for each article, and lists beside it.
//!
//! A common word matches nearly every article, and each match is counted by month, group and author. To spare hashing
//! and decoding there, a row holds positions in the segment's lists. The file is mapped, so it takes no heap.
//!
//! The file has five sections: rows, months, authors, the ends of the filings, and the groups of all filings. Each
//! starts with its number of items, in four bytes. All numbers are little-endian.

use std::ops::Range;

use compeer_protocol::{Edition, pyramid::Period};
use tantivy::{DocId, SegmentReader, TantivyError, directory::OwnedBytes, index::SegmentComponent};

use crate::index::groups::GroupId;

pub(super) const EXTENSION: &str = "rows";
const ROW_BYTES: usize = 14;
const OUTLINE_BIT: u8 = 4;

/// What searches count and filter by, for one article.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    /// The position of the article's author in the segment's list. `filing` and `month` are such positions too.
    pub(crate) author: u32,
    pub(crate) filing: u32,
    pub(crate) month: u16,
    /// The first two bytes of the article's key, which rule out most articles when a few keys are looked for.
    pub(crate) key_start: u16,
    pub(super) day_of_month: u8,
    pub(super) edition: u8,
}

impl Row {
    pub(super) fn encode(self) -> [u8; ROW_BYTES] {
        let mut bytes = [0; ROW_BYTES];
        bytes[0..4].copy_from_slice(&self.author.to_le_bytes());
        bytes[4..8].copy_from_slice(&self.filing.to_le_bytes());
        bytes[8..10].copy_from_slice(&self.month.to_le_bytes());
        bytes[10..12].copy_from_slice(&self.key_start.to_le_bytes());
        bytes[12] = self.day_of_month;
        bytes[13] = self.edition;
        bytes
    }

    #[inline(always)]
    fn decode(bytes: &[u8; ROW_BYTES]) -> Self {
        Self {
            author: u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]),
            filing: u32::from_le_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]),
            month: u16::from_le_bytes([bytes[8], bytes[9]]),
            key_start: u16::from_le_bytes([bytes[10], bytes[11]]),
            day_of_month: bytes[12],
            edition: bytes[13],
        }
    }

    /// The value of a row's `edition`. An outline's is above every edition, so that it is in none unless asked for.
    pub(crate) fn edition_byte(edition: Edition, is_outline: bool) -> u8 {
        edition as u8 | if is_outline { OUTLINE_BIT } else { 0 }
    }

    #[inline(always)]
    pub(crate) fn is_in(self, edition: Edition, with_outlines: bool) -> bool {
        let ignored_bits = if with_outlines { OUTLINE_BIT } else { 0 };
        self.edition & !ignored_bits <= edition as u8
    }
}

/// The mapped sections of one segment's file.
pub(crate) struct Rows {
    rows: Section<ROW_BYTES>,
    /// The code of each month that some article is dated in.
    months: Section<4>,
    /// The id of each author, in rising order.
    authors: Section<8>,
    /// A filing is a set of groups that some article is filed in. This says where each ends in `groups`.
    filing_ends: Section<4>,
    groups: Section<4>,
}

impl Rows {
    pub(super) fn of(segment: &SegmentReader) -> tantivy::Result<Self> {
        let mut rest = segment.open_read(SegmentComponent::Custom(EXTENSION.into()))?.read_bytes()?;
        Ok(Self {
            rows: Section::take(&mut rest)?,
            months: Section::take(&mut rest)?,
            authors: Section::take(&mut rest)?,
            filing_ends: Section::take(&mut rest)?,
            groups: Section::take(&mut rest)?,
        })
    }

    #[inline(always)]
    pub(crate) fn get(&self, doc: DocId) -> Row {
        Row::decode(&self.rows.items()[doc as usize])
    }

    /// Gives the rows of these articles. This is quicker than calling [`get`](Self::get) for each.
    #[inline(always)]
    pub(crate) fn get_all(&self, docs: &[DocId]) -> impl Iterator<Item = Row> {
        let rows = self.rows.items();
        docs.iter().map(|&doc| Row::decode(&rows[doc as usize]))
    }

    #[inline(always)]
    pub(crate) fn day_code(&self, row: Row) -> u32 {
        u32::from_le_bytes(self.months.items()[usize::from(row.month)]) | u32::from(row.day_of_month)
    }

    pub(crate) fn month_count(&self) -> usize {
        self.months.items().len()
    }

    pub(crate) fn month(&self, position: usize) -> Option<Period> {
        Period::from_code(u32::from_le_bytes(self.months.items()[position]))
    }

    pub(crate) fn author_count(&self) -> usize {
        self.authors.items().len()
    }

    #[inline(always)]
    pub(crate) fn author(&self, position: usize) -> u64 {
        u64::from_le_bytes(self.authors.items()[position])
    }

    /// The positions of the authors whose ids are from `first` to `last`.
    pub(crate) fn authors_between(&self, first: u64, last: u64) -> Range<usize> {
        let ids = self.authors.items();
        let start = ids.partition_point(|&id| u64::from_le_bytes(id) < first);
        let count = ids[start..].iter().take_while(|&&id| u64::from_le_bytes(id) <= last).count();
        start..start + count
    }

    pub(crate) fn filing_count(&self) -> usize {
        self.filing_ends.items().len()
    }

    pub(crate) fn filing(&self, position: usize) -> impl Iterator<Item = GroupId> {
        let end_of = |position: usize| u32::from_le_bytes(self.filing_ends.items()[position]) as usize;
        let start = if position == 0 { 0 } else { end_of(position - 1) };
        self.groups.items()[start..end_of(position)].iter().map(|&id| GroupId(u32::from_le_bytes(id)))
    }
}

/// A list of items that have `WIDTH` bytes each.
struct Section<const WIDTH: usize>(OwnedBytes);

impl<const WIDTH: usize> Section<WIDTH> {
    /// Takes a section from the front of `rest`.
    fn take(rest: &mut OwnedBytes) -> tantivy::Result<Self> {
        let too_short = || TantivyError::InternalError("a segment's file of rows is cut short".into());
        let count = u32::from_le_bytes(*rest.as_slice().first_chunk().ok_or_else(too_short)?);
        let start = size_of::<u32>();
        let end = start + count as usize * WIDTH;
        if end > rest.len() {
            return Err(too_short());
        }
        let section = rest.slice(start..end);
        rest.advance(end);
        Ok(Self(section))
    }

    #[inline(always)]
    fn items(&self) -> &[[u8; WIDTH]] {
        self.0.as_slice().as_chunks().0
    }
}
