//! The hits of a query, and their counts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    ops::Range,
};

use compeer_protocol::{GroupName, ShortKey, Time, pyramid::Period};
use rustc_hash::FxHashMap;
use tantivy::{DocId, Score};

use super::{
    counts::{self, AuthorCount, Counts},
    matching::Matcher,
    query::Query,
    window::Scores,
};
use crate::{
    base::error::Result,
    index::{
        groups::{GroupId, Status},
        search::{
            columns::{Columns, Match},
            schema::NO_TIME,
        },
    },
    view::{heading::Heading, scoped::View},
};

/// A search names at most this many groups, and this many authors.
pub(super) const MAX_COUNTED: usize = 10;

/// The order of hits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ranking {
    /// Articles whose authors use the words most come first, then the oldest. Without words, the newest come first.
    Best,
    /// The newest articles come first.
    Newest,
    /// The oldest articles come first.
    Oldest,
}

/// What a query found.
#[derive(Debug)]
pub struct Results {
    /// How many articles match.
    pub total: u64,
    /// The page of matches that was asked for.
    pub hits: Vec<Heading>,
    /// The number of matches in each month that has any.
    pub months: BTreeMap<Period, u64>,
    /// The groups with the most matches, and how many each has.
    pub groups: Vec<(GroupName, u64)>,
    /// The authors with the most matches, each given by one of their articles, and how many each has.
    pub authors: Vec<(Heading, u64)>,
}

impl Results {
    /// The number of matches in each year that has any.
    pub fn years(&self) -> BTreeMap<Period, u64> {
        let mut years = BTreeMap::new();
        for (month, count) in &self.months {
            *years.entry(month.whole_year()).or_default() += count;
        }
        years
    }
}

impl View {
    /// Counts every match, and gives those whose positions in the ranking are in `wanted`.
    pub fn search(&self, query: &Query, ranking: Ranking, wanted: Range<usize>) -> Result<Results> {
        let is_scored = ranking == Ranking::Best && query.phrases().next().is_some();
        let matcher = Matcher::of(self)?;
        let plan = matcher.plan(query, is_scored)?;
        let is_oldest_first = is_scored || ranking == Ranking::Oldest;
        let parts = matcher.map_segments(|segment| {
            let mut counts = Counts::new(segment.columns);
            let mut best = TopHits { limit: wanted.end, is_oldest_first, ranks: BinaryHeap::new() };
            matcher.each_window(&plan, segment, |docs, scores| {
                counts.add(docs);
                if is_scored {
                    best.offer_by_score(segment.columns, docs, scores);
                } else {
                    best.offer_by_date(segment.columns, docs);
                }
            })?;
            Ok((counts, best.ranks))
        })?;
        let (counts, ranks): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let best = first_by(ranks.into_iter().flatten().collect(), wanted.end, |&rank| rank);
        let hits = best.into_iter().skip(wanted.start).filter_map(|(.., key)| self.heading(key).transpose());
        let months = counts::by_month(&counts);
        Ok(Results {
            total: months.values().sum(),
            hits: hits.collect::<Result<_>>()?,
            months,
            groups: self.main_groups(counts::by_group(&counts), MAX_COUNTED),
            authors: self.main_authors(&counts, MAX_COUNTED)?,
        })
    }

    /// Counts the matches in each month, as [`Results::months`] does, and nothing else.
    pub fn activity(&self, query: &Query) -> Result<BTreeMap<Period, u64>> {
        let matcher = Matcher::of(self)?;
        let plan = matcher.plan(query, false)?;
        let counts = matcher.map_segments(|segment| {
            let mut counts = Counts::new(segment.columns);
            matcher.each_window(&plan, segment, |docs, _| counts.add(docs))?;
            Ok(counts)
        })?;
        Ok(counts::by_month(&counts))
    }

    pub(super) fn main_groups(&self, counts: FxHashMap<GroupId, u64>, limit: usize) -> Vec<(GroupName, u64)> {
        let lens = self.lens();
        let listed = counts.into_iter().filter(|&(id, _)| lens.has_group(id)).filter_map(|(id, count)| {
            let group = lens.index.groups.get(id);
            matches!(group.status, Status::Listed { .. }).then_some((&group.name, count))
        });
        let main = first_by(listed.collect(), limit, |&(name, count)| (Reverse(count), name));
        main.into_iter().map(|(name, count)| (name.clone(), count)).collect()
    }

    pub(super) fn main_authors(&self, counts: &[Counts<'_>], limit: usize) -> Result<Vec<(Heading, u64)>> {
        let mut authors = Vec::new();
        for AuthorCount { count, example, .. } in counts::main_authors(counts, limit) {
            if let Some(heading) = self.heading(example.key())? {
                authors.push((heading, count));
            }
        }
        Ok(authors)
    }
}

/// The first hits of one segment.
pub(super) struct TopHits {
    pub(super) limit: usize,
    pub(super) is_oldest_first: bool,
    /// The hits, ordered by score and then by date. The worst is on top of the heap.
    pub(super) ranks: BinaryHeap<(Reverse<u32>, i64, ShortKey)>,
}

impl TopHits {
    /// Offers the matches of one window. Most are turned down by their scores, without reading anything of them.
    pub(super) fn offer_by_score(&mut self, columns: &Columns, docs: &[DocId], scores: &mut Scores) {
        let (mut lowest_score, _) = self.worst();
        if scores.highest < lowest_score {
            return;
        }
        for &doc in docs {
            let score = scores.of(doc);
            if score >= lowest_score {
                let found = Match { columns, doc };
                self.offer(found, score, self.age(found.time().0));
                (lowest_score, _) = self.worst();
            }
        }
        scores.needed = lowest_score;
    }

    /// Offers the matches of one window, which have no scores.
    pub(super) fn offer_by_date(&mut self, columns: &Columns, docs: &[DocId]) {
        if self.limit == 0 {
            return;
        }
        let times = columns.times(docs);
        let (_, mut highest_age) = self.worst();
        for step in 0..docs.len() {
            // Articles mostly come in order of date. If the best are offered first, few are kept only to be displaced.
            let position = if self.is_oldest_first { step } else { docs.len() - 1 - step };
            let age = self.age(times[position]);
            if age <= highest_age {
                self.offer(Match { columns, doc: docs[position] }, 0.0, age);
                (_, highest_age) = self.worst();
            }
        }
    }

    /// Turns a time into a number that is lower for a better hit. Undated articles come last in either order.
    fn age(&self, time: i64) -> i64 {
        match Time(time) {
            NO_TIME => i64::MAX,
            _ if self.is_oldest_first => time,
            _ => -time,
        }
    }

    /// The score and the age that a match must at least equal to be kept.
    fn worst(&self) -> (Score, i64) {
        if self.ranks.len() < self.limit {
            return (0.0, i64::MAX);
        }
        match self.ranks.peek() {
            Some(&(Reverse(score), age, _)) => (Score::from_bits(score), age),
            None => (Score::INFINITY, i64::MIN),
        }
    }

    /// Keeps a match if it is among the best so far.
    fn offer(&mut self, found: Match<'_>, score: Score, age: i64) {
        let (lowest_score, highest_age) = self.worst();
        if score == lowest_score && age > highest_age {
            return;
        }
        // Scores are not negative, so their bits sort as they do.
        self.ranks.push((Reverse(score.to_bits()), age, found.key()));
        if self.ranks.len() > self.limit {
            self.ranks.pop();
        }
    }
}

/// Gives the first `count` items in order of `key`, without sorting the rest.
pub(super) fn first_by<T, K: Ord>(mut all: Vec<T>, count: usize, key: impl Fn(&T) -> K) -> Vec<T> {
    if all.len() > count {
        all.select_nth_unstable_by_key(count, &key);
        all.truncate(count);
    }
    all.sort_unstable_by_key(key);
    all
}
