//! The hits of a query, and their counts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    ops::Range,
};

use compeer_protocol::{GroupName, ShortKey, pyramid::Period};
use rustc_hash::FxHashMap;
use tantivy::Score;

use super::{
    counts::{self, Counts},
    matching::Matcher,
    query::Query,
};
use crate::{
    base::error::Result,
    index::{
        groups::{GroupId, Status},
        search::columns::Match,
    },
    view::{heading::Heading, scoped::View},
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
        let plan = matcher.plan(query, is_scored)?;
        let is_oldest_first = is_scored || ranking == Ranking::Oldest;
        let parts = matcher.map_segments(|segment| {
            let mut counts = Counts::new(segment.columns);
            let mut best = Best { places: wanted.end, is_oldest_first, ranks: BinaryHeap::new() };
            matcher.each(&plan, segment, |found, score| {
                counts.add(found);
                best.offer(found, score);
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
            groups: self.main_groups(counts::by_group(&counts)),
            authors: self.main_authors(counts::by_author(&counts))?,
        })
    }

    /// Only the [`months`](Results::months) of a search.
    pub fn activity(&self, query: &Query) -> Result<BTreeMap<Period, u64>> {
        let matcher = Matcher::of(self)?;
        let plan = matcher.plan(query, false)?;
        let counts = matcher.map_segments(|segment| {
            let mut counts = Counts::new(segment.columns);
            matcher.each(&plan, segment, |found, _| counts.add(found)).map(|()| counts)
        })?;
        Ok(counts::by_month(&counts))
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

/// The first hits of one segment.
struct Best {
    places: usize,
    is_oldest_first: bool,
    /// By score, then age. The worst is on top.
    ranks: BinaryHeap<(Reverse<u32>, i64, ShortKey)>,
}

impl Best {
    /// Reads no more of the match than it takes to turn it down.
    #[inline(always)]
    fn offer(&mut self, found: Match<'_>, score: Score) {
        // Scores are not negative, so their bits sort as they do.
        let score = Reverse(score.to_bits());
        let worst = self.ranks.peek().filter(|_| self.ranks.len() >= self.places);
        if self.places == 0 || worst.is_some_and(|worst| score > worst.0) {
            return;
        }
        let age = if self.is_oldest_first { found.time().0 } else { -found.time().0 };
        if worst.is_none_or(|worst| (score, age) <= (worst.0, worst.1)) {
            self.ranks.push((score, age, found.key()));
            if self.ranks.len() > self.places {
                self.ranks.pop();
            }
        }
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
