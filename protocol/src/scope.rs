use std::{fmt, ops::RangeInclusive};

use serde::{Deserialize, Serialize};

use crate::{Day, Edition, GroupName, Wildmat};

/// A part of the archive: what someone wants, or may have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// The widest edition.
    pub edition: Edition,
    /// A group must match every one of these.
    pub groups: Vec<Wildmat>,
    /// The first day.
    pub since: Option<Day>,
    /// The last day.
    pub until: Option<Day>,
}

impl Scope {
    /// All groups and days of an edition.
    pub fn of(edition: Edition) -> Self {
        Self { edition, groups: Vec::new(), since: None, until: None }
    }

    /// This scope, narrowed to `groups`.
    pub fn in_groups(mut self, groups: &Wildmat) -> Self {
        if !groups.matches_everything() && !self.groups.contains(groups) {
            self.groups.push(groups.clone());
        }
        self
    }

    /// What is in both scopes.
    pub fn intersect(&self, other: &Self) -> Self {
        let narrowed = Self {
            edition: self.edition.min(other.edition),
            groups: self.groups.clone(),
            since: self.since.max(other.since),
            until: self.until.into_iter().chain(other.until).min(),
        };
        other.groups.iter().fold(narrowed, Self::in_groups)
    }

    /// Whether all of `other` is plainly in it. Wildmats count only if they are spelt the same.
    pub fn covers(&self, other: &Self) -> bool {
        other.intersect(self) == *other
    }

    /// Whether the group is in it.
    pub fn has_group(&self, group: &GroupName) -> bool {
        self.groups.iter().all(|wildmat| wildmat.matches(group))
    }

    /// Whether an article in these groups is to be passed on. Unlike a view, this heeds `@` patterns.
    pub fn admits(&self, groups: &[GroupName]) -> bool {
        self.groups.iter().all(|wildmat| wildmat.admits(groups))
    }

    /// Whether the day is in it. The undated partition is only in a scope without dates.
    pub fn has_day(&self, day: Day) -> bool {
        self.day_codes().contains(&day.code())
    }

    /// The [codes](Day::code) of its days.
    pub fn day_codes(&self) -> RangeInclusive<u32> {
        let last_dated = (Day::UNDATED.code() & !511) - 1;
        match (self.since, self.until) {
            (None, None) => 0..=u32::MAX,
            (since, until) => since.map_or(0, Day::code)..=until.map_or(last_dated, Day::code),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups: Vec<_> = self.groups.iter().map(Wildmat::to_string).collect();
        let groups = if groups.is_empty() { "all groups".into() } else { groups.join(" within ") };
        write!(f, "{groups}, edition {}", self.edition)?;
        self.since.map_or(Ok(()), |day| write!(f, ", since {day}"))?;
        self.until.map_or(Ok(()), |day| write!(f, ", until {day}"))
    }
}
