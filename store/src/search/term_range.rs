//! Finds the articles that have any of a range of terms, such as all words that start with some letters.

use std::ops::RangeInclusive;

use memchr::memmem;
use tantivy::{
    DocId, SegmentReader, TERMINATED,
    schema::{Field, IndexRecordOption},
};

use crate::index::search::words::may_be_cut;

/// The terms of a field from `first` to `last`.
pub(super) struct TermRange {
    field: Field,
    first: Vec<u8>,
    last: Vec<u8>,
    /// If this is set, only the words count that have these letters, or may have had them before they were cut.
    letters: Option<String>,
}

impl TermRange {
    pub(super) fn starting_with(field: Field, prefix: &str) -> Self {
        Self { field, first: prefix.into(), last: [prefix.as_bytes(), &[u8::MAX]].concat(), letters: None }
    }

    pub(super) fn containing(field: Field, letters: &str) -> Self {
        Self { letters: Some(letters.into()), ..Self::starting_with(field, "") }
    }

    pub(super) fn of_numbers(field: Field, numbers: &RangeInclusive<u32>) -> Self {
        let bytes = |number: &u32| u64::from(*number).to_be_bytes().to_vec();
        Self { field, first: bytes(numbers.start()), last: bytes(numbers.end()), letters: None }
    }

    pub(super) fn docs(&self, segment: &SegmentReader) -> tantivy::Result<DocBits> {
        let index = segment.inverted_index(self.field)?;
        let finder = self.letters.as_ref().map(memmem::Finder::new);
        let mut terms = index.terms().range().ge(&self.first).le(&self.last).into_stream()?;
        let mut docs = DocBits::new(segment);
        while terms.advance() {
            let word = terms.key();
            if finder.as_ref().is_some_and(|finder| finder.find(word).is_none() && !may_be_cut(word)) {
                continue;
            }
            let mut blocks = index.read_block_postings_from_terminfo(terms.value(), IndexRecordOption::Basic)?;
            while !blocks.docs().is_empty() {
                docs.insert_all(blocks.docs());
                blocks.advance();
            }
        }
        Ok(docs)
    }
}

/// Some articles of one segment, with a bit for each.
pub(super) struct DocBits(Vec<u64>);

impl DocBits {
    pub(super) fn of(segment: &SegmentReader, docs: impl Iterator<Item = DocId>) -> Self {
        let mut bits = Self::new(segment);
        bits.insert_all(&Vec::from_iter(docs));
        bits
    }

    fn new(segment: &SegmentReader) -> Self {
        Self(vec![0; segment.max_doc().div_ceil(64) as usize])
    }

    fn insert_all(&mut self, docs: &[DocId]) {
        for &doc in docs {
            self.0[doc as usize / 64] |= 1 << (doc % 64);
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    /// The first article that is not before `doc`, or [`TERMINATED`].
    pub(super) fn first_from(&self, doc: DocId) -> DocId {
        let mut mask = u64::MAX << (doc % 64);
        for (index, word) in self.0.iter().enumerate().skip(doc as usize / 64) {
            if word & mask != 0 {
                return index as u32 * 64 + (word & mask).trailing_zeros();
            }
            mask = u64::MAX;
        }
        TERMINATED
    }
}
