//! Finds the articles that held ones refer to, and which of those are missing.

use std::{
    collections::{BTreeMap, HashMap},
    ops::ControlFlow,
};

use compeer_protocol::{ArticleNumber, Day, GroupName, MessageId, ShortKey, Time};
use serde::{Deserialize, Serialize};

use super::scoped::{Group, View};
use crate::{
    base::{
        advance::{Advance, report},
        error::{Error, Result},
    },
    index::kv::order::Order,
    store::lookup::Fate,
};

/// This many articles are read under one hold of the index's lock.
const ROWS_AT_ONCE: usize = 1024;
/// The most ids that are kept in memory, each of which takes about 100 bytes.
const MAX_IDS: usize = 5_000_000;

/// How complete one year of a group is, by what its articles refer to.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CitedShare {
    /// The group.
    pub group: GroupName,
    /// The year, unless the articles are undated.
    pub year: Option<u32>,
    /// How many different articles the group first refers to in that year.
    pub cited: u64,
    /// How many of those are not missing.
    pub held: u64,
}

/// An article that refers to others.
struct Citer {
    day: Day,
    /// A cross-post is met in each of its groups, and this holds in one of them.
    is_in_first_group: bool,
    references: Vec<MessageId>,
}

impl View {
    /// The ids that articles in view refer to and the store lacks, each with how many do so. The most cited is first.
    pub fn missing(&self, advance: Advance<'_>) -> Result<Vec<(MessageId, u64)>> {
        let groups = self.groups();
        let mut counts = HashMap::new();
        for (done, group) in groups.iter().enumerate() {
            for page in self.citers(group) {
                report(advance, done, groups.len())?;
                for id in page?.into_iter().filter(|citer| citer.is_in_first_group).flat_map(|citer| citer.references) {
                    if self.is_missing(id.key().short())? {
                        *counts.entry(id).or_default() += 1;
                    }
                }
                check_size(counts.len())?;
            }
        }
        let mut missing = Vec::from_iter(counts);
        missing
            .sort_unstable_by(|(id, count): &(MessageId, u64), (other_id, other)| (other, id).cmp(&(count, other_id)));
        Ok(missing)
    }

    /// For each group and year in view that refers to any article, how many of those are held.
    pub fn cited_shares(&self, advance: Advance<'_>) -> Result<Vec<CitedShare>> {
        let groups = self.groups();
        let mut shares = Vec::new();
        for (done, group) in groups.iter().enumerate() {
            let mut first_cited = HashMap::new();
            for page in self.citers(group) {
                report(advance, done, groups.len())?;
                for Citer { day, references, .. } in page? {
                    for id in references {
                        let first = first_cited.entry(id.key().short()).or_insert(day);
                        *first = day.min(*first);
                    }
                }
                check_size(first_cited.len())?;
            }
            let mut years = BTreeMap::new();
            for (key, day) in first_cited {
                let year = day.year();
                let share = years.entry(year).or_insert_with(|| CitedShare {
                    group: group.name.clone(),
                    year,
                    cited: 0,
                    held: 0,
                });
                share.cited += 1;
                share.held += u64::from(!self.is_missing(key)?);
            }
            shares.extend(years.into_values());
        }
        Ok(shares)
    }

    /// What has been removed, has expired, or was left to other members is not missing.
    fn is_missing(&self, key: ShortKey) -> Result<bool> {
        Ok(self.store.fate(key)? == Fate::Unknown
            && !self.store.was_shed(key)?
            && self.store.outline_edition(key)?.is_none())
    }

    fn citers(&self, group: &Group) -> impl Iterator<Item = Result<Vec<Citer>>> {
        let mut next = Some(group.low);
        std::iter::from_fn(move || {
            let page = self.citers_from(group, next?);
            next = page.as_ref().ok().and_then(|&(_, next)| next);
            Some(page.map(|(citers, _)| citers))
        })
    }

    /// Also gives the number to go on from.
    fn citers_from(&self, group: &Group, first: ArticleNumber) -> Result<(Vec<Citer>, Option<ArticleNumber>)> {
        let mut citers = Vec::new();
        let next = self.scan(group, first..=group.high, Order::Up, |row| {
            if citers.len() == ROWS_AT_ONCE {
                return ControlFlow::Break(row.number);
            }
            let mut references: Vec<MessageId> = row.overview().references().flat_map(str::parse).collect();
            references.sort_unstable();
            references.dedup();
            citers.push(Citer {
                day: row.overview().time().map_or(Day::UNDATED, Time::day),
                is_in_first_group: row.numbers().next().is_none_or(|(name, _)| *name == group.name),
                references,
            });
            ControlFlow::Continue(())
        })?;
        Ok((citers, next))
    }
}

fn check_size(ids: usize) -> Result<()> {
    if ids > MAX_IDS {
        return Err(Error::Refused(format!("over {MAX_IDS} ids are cited there: choose fewer groups or years")));
    }
    Ok(())
}
