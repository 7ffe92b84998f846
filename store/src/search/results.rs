//! The hits of a query, and their counts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    ops::Range,
};

use compeer_protocol::{GroupName, ShortKey, pyramid::Period};
use rustc_hash::FxHashMap;
use tantivy::DocId;

use super::{Query, columns::Match, matching::Matcher};
use crate::{
    Heading, Result, View,
    index::{GroupId, Status},
};

/// Of groups, and of authors.
const MAX_COUNTED: usize = 10;

/// The order of hits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ranking {
    /// By the author's own use of the words, then oldest first. Without words, newest first.
    Best,
    /// By date.
    Newest,
    /// By date.
    Oldest,
}

/// What a query found.
#[derive(Debug)]
pub struct Results {
    /// How many articles.
    pub total: u64,
    /// Those that were asked for.
    pub hits: Vec<Heading>,
    /// How many in each month that has any.
    pub months: BTreeMap<Period, u64>,
    /// The groups with the most.
    pub groups: Vec<(GroupName, u64)>,
    /// The authors with the most, each by one of their articles.
    pub authors: Vec<(Heading, u64)>,
}

impl Results {
    /// How many in each year that has any.
    pub fn years(&self) -> BTreeMap<Period, u64> {
        let mut years = BTreeMap::new();
        self.months.iter().for_each(|(month, count)| *years.entry(month.whole_year()).or_default() += count);
        years
    }
}

impl View {
    /// Counts every match, and gives those at the places `wanted`.
    pub fn search(&self, query: &Query, ranking: Ranking, wanted: Range<usize>) -> Result<Results> {
        let is_scored = ranking == Ranking::Best && query.phrases().next().is_some();
        let matcher = Matcher::of(self)?;
        let (mut best, mut counts) = (BinaryHeap::<(Reverse<u32>, i64, ShortKey)>::new(), Counts::new(&matcher));
        matcher.each(query, is_scored, |found, score| {
            counts.add(found);
            // Scores are not negative, so their bits sort as they do.
            let (score, worst) = (Reverse(score.to_bits()), best.peek().filter(|_| best.len() >= wanted.end));
            if wanted.is_empty() || worst.is_some_and(|worst| score > worst.0) {
                return;
            }
            let age = if is_scored || ranking == Ranking::Oldest { found.time().0 } else { -found.time().0 };
            if worst.is_none_or(|worst| (score, age) <= (worst.0, worst.1)) {
                best.push((score, age, found.key()));
                if best.len() > wanted.end {
                    best.pop();
                }
            }
        })?;
        let (months, hits) = (counts.months(), best.into_sorted_vec().into_iter().skip(wanted.start));
        Ok(Results {
            total: months.values().sum(),
            hits: hits.filter_map(|(.., key)| self.heading(key).transpose()).collect::<Result<_>>()?,
            months,
            groups: self.main_groups(counts.groups()),
            authors: self.main_authors(counts.authors())?,
        })
    }

    /// Only the [`months`](Results::months) of a search.
    pub fn activity(&self, query: &Query) -> Result<BTreeMap<Period, u64>> {
        let matcher = Matcher::of(self)?;
        let mut counts = Counts::new(&matcher);
        matcher.each(query, false, |found, _| counts.add(found)).map(|()| counts.months())
    }

    fn main_groups(&self, counts: FxHashMap<GroupId, u64>) -> Vec<(GroupName, u64)> {
        let lens = self.lens();
        let listed = counts.into_iter().filter(|&(id, _)| lens.has_group(id)).filter_map(|(id, count)| {
            let group = lens.index.groups.get(id);
            matches!(group.status, Status::Listed { .. }).then_some((&group.name, count))
        });
        let main = first_by(listed.collect(), MAX_COUNTED, |&(name, count)| (Reverse(count), name));
        main.into_iter().map(|(name, count)| (name.clone(), count)).collect()
    }

    fn main_authors(&self, counts: FxHashMap<u64, (u64, Match<'_>)>) -> Result<Vec<(Heading, u64)>> {
        let main = first_by(counts.into_iter().collect(), MAX_COUNTED, |&(id, (count, _))| (Reverse(count), id));
        let named = |(_, (count, found)): (u64, (u64, Match<'_>))| {
            Ok(self.heading(found.key())?.map(|heading| (heading, count)))
        };
        main.into_iter().filter_map(|author| named(author).transpose()).collect()
    }
}

/// Of each segment, by the places in its columns.
struct Counts<'a> {
    matcher: &'a Matcher<'a>,
    segments: Vec<SegmentCounts>,
}

struct SegmentCounts {
    months: Vec<u32>,
    filings: Vec<u32>,
    /// Each with one of their articles.
    authors: Vec<(u32, DocId)>,
}

impl<'a> Counts<'a> {
    fn new(matcher: &'a Matcher<'a>) -> Self {
        let segments = matcher.columns.iter().map(|columns| SegmentCounts {
            months: vec![0; columns.months.len()],
            filings: vec![0; columns.filings.len()],
            authors: vec![(0, 0); columns.authors.len()],
        });
        Self { matcher, segments: segments.collect() }
    }

    #[inline(always)]
    fn add(&mut self, found: Match<'_>) {
        let (counts, row) = (&mut self.segments[found.segment], found.row());
        counts.months[usize::from(row.month)] += 1;
        counts.filings[row.filing as usize] += 1;
        let author = &mut counts.authors[row.author as usize];
        *author = (author.0 + 1, found.doc);
    }

    fn months(&self) -> BTreeMap<Period, u64> {
        let mut totals = BTreeMap::new();
        for (counts, columns) in self.segments.iter().zip(&self.matcher.columns) {
            let months = columns.months.iter().zip(&counts.months).filter(|(_, count)| **count > 0);
            months.for_each(|(&month, &count)| *totals.entry(month).or_default() += u64::from(count));
        }
        totals
    }

    fn groups(&self) -> FxHashMap<GroupId, u64> {
        let mut totals = FxHashMap::default();
        for (counts, columns) in self.segments.iter().zip(&self.matcher.columns) {
            for (groups, &count) in columns.filings.iter().zip(&counts.filings).filter(|(_, count)| **count > 0) {
                groups.iter().for_each(|&group| *totals.entry(group).or_default() += u64::from(count));
            }
        }
        totals
    }

    fn authors(&self) -> FxHashMap<u64, (u64, Match<'a>)> {
        let mut totals = FxHashMap::default();
        for (segment, (counts, columns)) in self.segments.iter().zip(&self.matcher.columns).enumerate() {
            for (&author, &(count, doc)) in
                columns.authors.iter().zip(&counts.authors).filter(|(_, (count, _))| *count > 0)
            {
                totals.entry(author).or_insert((0, Match { segment, columns, doc })).0 += u64::from(count);
            }
        }
        totals
    }
}

/// The start of what sorting would give.
pub(super) fn first_by<T, K: Ord>(mut all: Vec<T>, count: usize, key: impl Fn(&T) -> K) -> Vec<T> {
    if all.len() > count {
        all.select_nth_unstable_by_key(count, &key);
        all.truncate(count);
    }
    all.sort_unstable_by_key(key);
    all
}
