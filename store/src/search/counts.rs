//! Counts matches by month, group and author.

use std::collections::BTreeMap;

use compeer_protocol::pyramid::Period;
use rustc_hash::FxHashMap;
use tantivy::DocId;

use crate::index::{
    groups::GroupId,
    search::columns::{Columns, Match},
};

/// The matches in one segment, counted by position in the lists of its [`Columns`].
pub(super) struct Counts<'a> {
    columns: &'a Columns,
    months: Vec<u32>,
    filings: Vec<u32>,
    /// For each author, the number of matches and one matching article.
    authors: Vec<(u32, DocId)>,
}

impl<'a> Counts<'a> {
    pub(super) fn new(columns: &'a Columns) -> Self {
        Self {
            columns,
            months: vec![0; columns.months.len()],
            filings: vec![0; columns.filings.len()],
            authors: vec![(0, 0); columns.authors.len()],
        }
    }

    #[inline(always)]
    pub(super) fn add(&mut self, found: Match<'_>) {
        let row = found.row();
        self.months[usize::from(row.month)] += 1;
        self.filings[row.filing as usize] += 1;
        let author = &mut self.authors[row.author as usize];
        author.0 += 1;
        author.1 = found.doc;
    }
}

pub(super) fn by_month(segments: &[Counts<'_>]) -> BTreeMap<Period, u64> {
    let mut totals = BTreeMap::new();
    for Counts { columns, months, .. } in segments {
        for (&month, &count) in columns.months.iter().zip(months).filter(|(_, count)| **count > 0) {
            *totals.entry(month).or_default() += u64::from(count);
        }
    }
    totals
}

pub(super) fn by_group(segments: &[Counts<'_>]) -> FxHashMap<GroupId, u64> {
    let mut totals = FxHashMap::default();
    for Counts { columns, filings, .. } in segments {
        for (groups, &count) in columns.filings.iter().zip(filings).filter(|(_, count)| **count > 0) {
            for &group in groups.iter() {
                *totals.entry(group).or_default() += u64::from(count);
            }
        }
    }
    totals
}

/// Gives for each author the number of matches, and one matching article.
pub(super) fn by_author<'a>(segments: &[Counts<'a>]) -> FxHashMap<u64, (u64, Match<'a>)> {
    let mut totals = FxHashMap::default();
    for Counts { columns, authors, .. } in segments {
        for (&author, &(count, doc)) in columns.authors.iter().zip(authors).filter(|(_, (count, _))| *count > 0) {
            totals.entry(author).or_insert((0, Match { columns, doc })).0 += u64::from(count);
        }
    }
    totals
}
