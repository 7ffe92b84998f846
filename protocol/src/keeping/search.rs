//! A search that several members answer, each for a part of the archive, and how their answers add up.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};

use super::shard::Shard;
use crate::{
    day::Time,
    group::GroupName,
    key::{AuthorId, ShortKey},
    message_id::MessageId,
    pyramid::Period,
};

/// The order of a search's hits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HitOrder {
    /// The hits with the highest scores come first, and of equal ones the oldest.
    Best,
    /// The newest hits come first.
    Newest,
    /// The oldest hits come first.
    Oldest,
}

/// What is searched for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SearchTerms {
    /// The query as it was typed. If it is empty, every article matches.
    pub query: String,
    /// Only the articles of this group match.
    pub group: Option<GroupName>,
    /// Only the articles of this author match.
    pub author: Option<AuthorId>,
    /// Only the articles of this period match.
    pub period: Period,
    /// The order of the hits.
    pub order: HitOrder,
    /// How many of the first hits are wanted.
    pub hits: u32,
    /// How many of the longest threads are wanted.
    pub threads: u32,
}

impl SearchTerms {
    /// The most hits, or threads, that can be asked for.
    pub const MAX_HITS: u32 = 1000;

    /// Returns terms that count every article, and ask for no hits.
    pub fn everything() -> Self {
        Self {
            query: String::new(),
            group: None,
            author: None,
            period: Period::ALL,
            order: HitOrder::Newest,
            hits: 0,
            threads: 0,
        }
    }
}

/// The part of the archive that one member is to search.
///
/// A cross-post is in several shards, so it counts only in the one with the lowest band.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SearchPart {
    /// No other member is asked about these shards.
    pub own: Vec<Shard>,
    /// No member has all of these shards, so several are asked one after another.
    pub shared: Vec<Shard>,
    /// The matches in shared shards that earlier members have counted.
    pub counted: Vec<ShortKey>,
}

impl SearchPart {
    /// The most matches in shared shards that one search can tell apart.
    pub const MAX_COUNTED: usize = 200_000;
}

/// What a list shows of an article, decoded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Caption {
    /// The article's Message-ID.
    pub id: MessageId,
    /// The `Subject` header.
    pub subject: String,
    /// The `From` header.
    pub from: String,
    /// Identifies the author.
    pub author_id: AuthorId,
    /// When the article was written, if its `Date` is readable.
    pub time: Option<Time>,
    /// The groups that the article is listed in.
    pub groups: Vec<GroupName>,
}

/// One of the first hits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RankedHit {
    /// Hits sort by this, and the best has the lowest: the negated bits of the score, and the signed time.
    pub rank: (i64, i64),
    /// The article.
    pub caption: Caption,
    /// A passage of the article in pieces, each with whether it is what was looked for.
    pub snippet: Vec<(String, bool)>,
}

/// The matches that have the same first reference.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ThreadCount {
    /// Identifies the thread.
    pub root: u64,
    /// The earliest of the matches.
    pub first: Caption,
    /// How many matches there are.
    pub articles: u64,
    /// When the last of the matches was written.
    pub latest: Time,
}

/// What one or more members have found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SearchAnswer {
    /// The number of matches in each month that has any.
    pub months: Vec<(Period, u64)>,
    /// The groups with the most matches.
    pub groups: Vec<(GroupName, u64)>,
    /// The authors with the most matches, each given by one of their articles.
    pub authors: Vec<(Caption, u64)>,
    /// The first hits.
    pub hits: Vec<RankedHit>,
    /// The longest threads.
    pub threads: Vec<ThreadCount>,
    /// The matches that were counted in shared shards.
    pub counted: Vec<ShortKey>,
    /// Whether some articles of the part have not been searched.
    pub is_incomplete: bool,
}

impl SearchAnswer {
    /// The most groups that one member names.
    pub const MAX_GROUPS: usize = 2000;
    /// The most authors that one member names.
    pub const MAX_AUTHORS: usize = 100;
    /// No member has more matches than this in one month, so that sums cannot overflow.
    const MAX_COUNT: u64 = 1 << 32;

    /// Returns whether the answer is within the limits of a search with these terms.
    pub fn is_modest(&self, terms: &SearchTerms) -> bool {
        let counts = (self.months.iter().map(|&(_, count)| count))
            .chain(self.groups.iter().map(|&(_, count)| count))
            .chain(self.authors.iter().map(|&(_, count)| count))
            .chain(self.threads.iter().map(|thread| thread.articles));
        let is_month = |period: Period| Period::from_code(period.code()).is_some_and(|period| period.level() == 2);
        counts.max() <= Some(Self::MAX_COUNT)
            && self.months.is_sorted_by(|(a, _), (b, _)| a < b)
            && self.months.iter().all(|&(month, _)| is_month(month))
            && self.groups.len() <= Self::MAX_GROUPS
            && self.authors.len() <= Self::MAX_AUTHORS
            && self.hits.len() <= terms.hits as usize
            && self.threads.len() <= terms.threads as usize
            && self.counted.len() <= SearchPart::MAX_COUNTED
    }

    /// Adds up the answers for parts that have no match in common. Each list of the result has its best first.
    pub fn sum(answers: impl IntoIterator<Item = Self>) -> Self {
        let mut sum = Self::default();
        let mut months = BTreeMap::<_, u64>::new();
        let mut groups = BTreeMap::<_, u64>::new();
        let mut authors = BTreeMap::<_, (Caption, u64)>::new();
        let mut threads = BTreeMap::<_, ThreadCount>::new();
        for answer in answers {
            for (month, count) in answer.months {
                *months.entry(month).or_default() += count;
            }
            for (group, count) in answer.groups {
                *groups.entry(group).or_default() += count;
            }
            for (caption, count) in answer.authors {
                authors.entry(caption.author_id).or_insert((caption, 0)).1 += count;
            }
            for thread in answer.threads {
                let whole = threads.entry(thread.root).or_insert_with(|| ThreadCount { articles: 0, ..thread.clone() });
                whole.add(thread);
            }
            sum.hits.extend(answer.hits);
            sum.is_incomplete |= answer.is_incomplete;
        }
        sum.months = months.into_iter().collect();
        sum.groups = groups.into_iter().collect();
        sum.groups.sort_by_key(|&(_, count)| Reverse(count));
        sum.authors = authors.into_values().collect();
        sum.authors.sort_by_key(|&(_, count)| Reverse(count));
        sum.threads = threads.into_values().collect();
        sum.threads.sort_by_key(|thread| Reverse((thread.articles, thread.latest)));
        sum.hits.sort_by_cached_key(|hit| (hit.rank, hit.caption.id.key().short()));
        sum
    }
}

impl ThreadCount {
    fn add(&mut self, other: Self) {
        self.articles += other.articles;
        self.latest = self.latest.max(other.latest);
        if other.first.time < self.first.time {
            self.first = other.first;
        }
    }
}
