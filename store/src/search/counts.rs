//! Counts matches by month, group and author.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
};

use compeer_protocol::pyramid::Period;
use rustc_hash::FxHashMap;
use tantivy::DocId;

use crate::index::{
    groups::GroupId,
    search::columns::{Columns, Match},
};

/// Authors whose ids differ only in this many low bits are in one bucket.
const BITS_WITHIN_BUCKET: u32 = 50;

/// The matches in one segment, counted by position in the lists of its rows.
pub(super) struct Counts<'a> {
    columns: &'a Columns,
    months: Vec<u32>,
    filings: Vec<u32>,
    /// For each author, the number of matches and one matching article.
    authors: Vec<(u32, DocId)>,
}

/// The matches of one author, in all segments.
pub(super) struct AuthorCount<'a> {
    id: u64,
    pub(super) count: u64,
    /// One of the author's matching articles.
    pub(super) example: Match<'a>,
}

impl<'a> Counts<'a> {
    pub(super) fn new(columns: &'a Columns) -> Self {
        Self { columns, months: Vec::new(), filings: Vec::new(), authors: Vec::new() }
    }

    pub(super) fn add(&mut self, docs: &[DocId]) {
        let rows = &self.columns.rows;
        // The lists are made at the first match, so that a segment without any costs nothing.
        if self.months.is_empty() {
            self.months = vec![0; rows.month_count()];
            self.filings = vec![0; rows.filing_count()];
            self.authors = vec![(0, 0); rows.author_count()];
        }
        let months = &mut self.months[..];
        let filings = &mut self.filings[..];
        let authors = &mut self.authors[..];
        for (&doc, row) in docs.iter().zip(rows.get_all(docs)) {
            count_one(&mut months[usize::from(row.month)]);
            count_one(&mut filings[row.filing as usize]);
            let (count, example) = &mut authors[row.author as usize];
            count_one(count);
            *example = doc;
        }
    }
}

/// A count cannot overflow, since a segment has fewer than 2^31 articles. Checking for that would slow every search.
#[inline(always)]
fn count_one(count: &mut u32) {
    *count = count.wrapping_add(1);
}

pub(super) fn by_month(segments: &[Counts<'_>]) -> BTreeMap<Period, u64> {
    let mut totals = BTreeMap::new();
    for Counts { columns, months, .. } in segments {
        for (position, &count) in months.iter().enumerate() {
            if count > 0
                && let Some(month) = columns.rows.month(position)
            {
                *totals.entry(month).or_default() += u64::from(count);
            }
        }
    }
    totals
}

pub(super) fn by_group(segments: &[Counts<'_>]) -> FxHashMap<GroupId, u64> {
    let mut totals = FxHashMap::default();
    for Counts { columns, filings, .. } in segments {
        for (position, &count) in filings.iter().enumerate().filter(|(_, count)| **count > 0) {
            for group in columns.rows.filing(position) {
                *totals.entry(group).or_default() += u64::from(count);
            }
        }
    }
    totals
}

/// Gives the `limit` authors with the most matches. Of two with as many, the one with the lower id comes first.
///
/// Adding up every author across the segments would take longer than the search. But no author has more matches than
/// the author's whole bucket, so only the authors in the fullest buckets are added up.
pub(super) fn main_authors<'a>(segments: &[Counts<'a>], limit: usize) -> Vec<AuthorCount<'a>> {
    let mut buckets = fullest_buckets(segments);
    let mut main: Vec<AuthorCount<'_>> = Vec::new();
    while let Some((bucket_count, Reverse(first_id))) = buckets.pop() {
        let best_possible = (Reverse(bucket_count), first_id);
        if main.len() == limit && main.last().is_none_or(|last| last.rank() < best_possible) {
            break;
        }
        main.extend(authors_in_bucket(segments, first_id));
        main.sort_unstable_by_key(AuthorCount::rank);
        main.truncate(limit);
    }
    main
}

impl AuthorCount<'_> {
    fn rank(&self) -> (Reverse<u64>, u64) {
        (Reverse(self.count), self.id)
    }
}

/// Gives the number of matches and the lowest possible id of each bucket that has a match, with the fullest on top.
fn fullest_buckets(segments: &[Counts<'_>]) -> BinaryHeap<(u64, Reverse<u64>)> {
    let mut totals = vec![0u64; 1 << (u64::BITS - BITS_WITHIN_BUCKET)];
    for Counts { columns, authors, .. } in segments {
        for (position, &(count, _)) in authors.iter().enumerate() {
            totals[(columns.rows.author(position) >> BITS_WITHIN_BUCKET) as usize] += u64::from(count);
        }
    }
    let filled = totals.into_iter().zip(0u64..).filter(|&(count, _)| count > 0);
    filled.map(|(count, bucket)| (count, Reverse(bucket << BITS_WITHIN_BUCKET))).collect()
}

fn authors_in_bucket<'a>(segments: &[Counts<'a>], first_id: u64) -> impl Iterator<Item = AuthorCount<'a>> {
    let last_id = first_id | ((1 << BITS_WITHIN_BUCKET) - 1);
    let mut totals = FxHashMap::default();
    for Counts { columns, authors, .. } in segments.iter().filter(|counts| !counts.authors.is_empty()) {
        for position in columns.rows.authors_between(first_id, last_id) {
            let (count, doc) = authors[position];
            if count > 0 {
                let id = columns.rows.author(position);
                let example = Match { columns, doc };
                totals.entry(id).or_insert(AuthorCount { id, count: 0, example }).count += u64::from(count);
            }
        }
    }
    totals.into_values()
}
