//! Scopes: parts of the archive, selected by edition, groups and days.

use std::{fmt, ops::RangeInclusive, sync::LazyLock};

use serde::{Deserialize, Serialize};

use crate::{day::Day, edition::Edition, group::GroupName, wildmat::Wildmat};

/// No group's name can have parentheses.
static NO_GROUPS: LazyLock<Wildmat> = LazyLock::new(|| "(none)".parse().expect("it is a wildmat"));

/// A part of the archive, such as the part that a reader or a member wants, or is allowed to have.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    /// The widest edition in the scope.
    pub edition: Edition,
    /// A group is in the scope if it matches every one of these wildmats. An empty list selects all groups.
    pub groups: Vec<Wildmat>,
    /// The first day in the scope, if there is a limit.
    pub since: Option<Day>,
    /// The last day in the scope, if there is a limit.
    pub until: Option<Day>,
}

impl Scope {
    /// Returns the scope that has all groups and all days of an edition.
    pub fn of(edition: Edition) -> Self {
        Self { edition, groups: Vec::new(), since: None, until: None }
    }

    /// Returns a scope that has no article. It is made of a wildmat, so that members of any version understand it.
    pub fn nothing() -> Self {
        Self::of(Edition::Raw).in_groups(&NO_GROUPS)
    }

    /// Returns whether the scope is [`nothing`](Self::nothing), or has been narrowed from that.
    pub fn is_nothing(&self) -> bool {
        self.groups.contains(&NO_GROUPS)
    }

    /// Narrows the scope to the groups that the wildmat selects.
    pub fn in_groups(mut self, groups: &Wildmat) -> Self {
        if !groups.matches_everything() && !self.groups.contains(groups) {
            self.groups.push(groups.clone());
        }
        self
    }

    /// Returns the part of the archive that is in both scopes.
    pub fn intersect(&self, other: &Self) -> Self {
        let narrowed = Self {
            edition: self.edition.min(other.edition),
            groups: self.groups.clone(),
            since: self.since.max(other.since),
            until: self.until.into_iter().chain(other.until).min(),
        };
        other.groups.iter().fold(narrowed, Self::in_groups)
    }

    /// Returns whether all of `other` is certainly in this scope. Wildmats are compared only by their spelling, so the
    /// answer can be `false` although this scope's wildmats select every group of `other`.
    pub fn covers(&self, other: &Self) -> bool {
        other.intersect(self) == *other
    }

    /// Returns whether the group is in the scope.
    pub fn has_group(&self, group: &GroupName) -> bool {
        self.groups.iter().all(|wildmat| wildmat.matches(group))
    }

    /// Returns whether an article posted to these groups is to be passed on. Unlike [`has_group`](Self::has_group),
    /// this keeps out an article that is cross-posted to a group which an `@` pattern excludes.
    pub fn admits(&self, groups: &[GroupName]) -> bool {
        self.groups.iter().all(|wildmat| wildmat.admits(groups))
    }

    /// Returns whether the day is in the scope. [`Day::UNDATED`] is only in a scope that has no first or last day.
    pub fn has_day(&self, day: Day) -> bool {
        self.day_codes().contains(&day.code())
    }

    /// Returns the range of the [codes](Day::code) of the days in the scope.
    pub fn day_codes(&self) -> RangeInclusive<u32> {
        // The low nine bits of a code are its month and day, so this is the last code before the year of undated articles.
        let last_dated = (Day::UNDATED.code() & !511) - 1;
        match (self.since, self.until) {
            (None, None) => 0..=u32::MAX,
            (since, until) => since.map_or(0, Day::code)..=until.map_or(last_dated, Day::code),
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_nothing() {
            return f.write_str("no groups");
        }
        let groups: Vec<_> = self.groups.iter().map(Wildmat::to_string).collect();
        let groups = if groups.is_empty() { "all groups".into() } else { groups.join(" within ") };
        write!(f, "{groups}, edition {}", self.edition)?;
        if let Some(day) = self.since {
            write!(f, ", since {day}")?;
        }
        if let Some(day) = self.until {
            write!(f, ", until {day}")?;
        }
        Ok(())
    }
}
