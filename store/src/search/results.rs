//! The hits of a query, and their counts.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap},
    ops::Range,
};

use compeer_protocol::{Day, GroupName, ShortKey, pyramid::Period};
use rustc_hash::FxHashMap;

use super::{
    Query,
    matching::{Match, Matcher},
};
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
        let (mut best, mut authors) = (BinaryHeap::<(Reverse<u32>, i64, ShortKey)>::new(), FxHashMap::default());
        let (mut days, mut groups) = (FxHashMap::<u32, u64>::default(), FxHashMap::<GroupId, u64>::default());
        matcher.each(query, is_scored, |found, score| {
            *days.entry(found.day_code()).or_default() += 1;
            found.groups().for_each(|group| *groups.entry(group).or_default() += 1);
            authors.entry(found.author()).or_insert((0, found)).0 += 1;
            // Scores are not negative, so their bits sort as they do.
            let (score, worst) = (Reverse(score.to_bits()), best.peek().filter(|_| best.len() >= wanted.end));
            if wanted.is_empty() || worst.is_some_and(|worst| score > worst.0) {
                return;
            }
            let age = if is_scored || ranking == Ranking::Oldest { found.time().0 } else { -found.time().0 };
            if worst.is_none_or(|worst| (score, age) <= (worst.0, worst.1)) {
                best.push((score, age, found.key()));
                (best.len() > wanted.end).then(|| best.pop());
            }
        })?;
        let (months, hits) = (by_month(days), best.into_sorted_vec().into_iter().skip(wanted.start));
        Ok(Results {
            total: months.values().sum(),
            hits: hits.filter_map(|(.., key)| self.heading(key).transpose()).collect::<Result<_>>()?,
            months,
            groups: self.main_groups(groups),
            authors: self.main_authors(authors)?,
        })
    }

    /// Only the [`months`](Results::months) of a search.
    pub fn activity(&self, query: &Query) -> Result<BTreeMap<Period, u64>> {
        let mut days = FxHashMap::default();
        Matcher::of(self)?.each(query, false, |found, _| *days.entry(found.day_code()).or_default() += 1)?;
        Ok(by_month(days))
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

fn by_month(days: FxHashMap<u32, u64>) -> BTreeMap<Period, u64> {
    let mut months = BTreeMap::new();
    for (day, count) in days.into_iter().filter_map(|(code, count)| Some((Day::from_code(code)?, count))) {
        *months.entry(Period::holding(day)[2]).or_default() += count;
    }
    months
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
