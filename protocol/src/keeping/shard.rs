//! Shards: the parts of the archive that are dealt out to members. A shard is one band of groups in one year.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{day::Day, edition::Edition, group::GroupName, pyramid::Period, scope::Scope};

/// The low bits of a [day's code](Day::code), which are its month and its day of the month.
const BITS_WITHIN_YEAR: u32 = 9;

/// One of the 256 sets into which groups are sorted by the hash of their names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Band(pub u8);

impl Band {
    /// Returns the band of a group.
    pub fn of(group: &GroupName) -> Self {
        Self(blake3::hash(group.as_str().as_bytes()).as_bytes()[0])
    }
}

/// A year in which articles can be filed. Undated articles have a year of their own, which sorts last.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "u16")]
pub struct Year(u16);

impl TryFrom<u16> for Year {
    type Error = &'static str;

    fn try_from(number: u16) -> Result<Self, &'static str> {
        let year = Self(number);
        if year.day(1, 1).is_some() { Ok(year) } else { Err("no such year") }
    }
}

impl Year {
    /// Returns the year of a day.
    pub fn of(day: Day) -> Self {
        Self((day.code() >> BITS_WITHIN_YEAR) as u16)
    }

    /// Returns the year in which a period lies. All time lies in none.
    pub fn of_period(period: Period) -> Option<Self> {
        u16::try_from(period.code() >> BITS_WITHIN_YEAR).ok()?.try_into().ok()
    }

    /// Returns the year's number, which is 9999 for undated articles.
    pub fn number(self) -> u16 {
        self.0
    }

    /// Returns the year as a period of the pyramid.
    pub fn period(self) -> Period {
        Period::holding(self.first_day())[1]
    }

    /// Returns the scope that has all articles of the year.
    pub fn scope(self) -> Scope {
        let last_day = self.day(12, 31).unwrap_or(Day::UNDATED);
        Scope { since: Some(self.first_day()), until: Some(last_day), ..Scope::of(Edition::Raw) }
    }

    /// Returns whether the scope's dates take in the whole year.
    pub fn is_within(self, scope: &Scope) -> bool {
        if scope.since.is_none() && scope.until.is_none() {
            return true;
        }
        let Scope { since, until, .. } = self.scope();
        since.into_iter().chain(until).all(|day| scope.has_day(day))
    }

    /// Returns whether the scope's dates take in any day of the year.
    pub fn overlaps(self, scope: &Scope) -> bool {
        let own = self.scope().day_codes();
        let other = scope.day_codes();
        own.start().max(other.start()) <= own.end().min(other.end())
    }

    fn first_day(self) -> Day {
        self.day(1, 1).unwrap_or(Day::UNDATED)
    }

    fn day(self, month: u32, day: u32) -> Option<Day> {
        Day::from_code(u32::from(self.0) << BITS_WITHIN_YEAR | month << 5 | day)
    }
}

impl fmt::Display for Year {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.period().fmt(f)
    }
}

/// The articles of one year in the groups of one band. A cross-post is in the shard of each of its groups.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Shard {
    /// The year of the shard's articles.
    pub year: Year,
    /// The band of the shard's groups.
    pub band: Band,
}

impl Shard {
    /// Returns the shard that has a group's articles of a year.
    pub fn of(group: &GroupName, year: Year) -> Self {
        Self { year, band: Band::of(group) }
    }

    /// Returns the range in which all shards of a year sort.
    pub fn all_in(year: Year) -> std::ops::RangeInclusive<Self> {
        Self { year, band: Band(0) }..=Self { year, band: Band(u8::MAX) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mesh::{decode, encode};

    #[test]
    fn a_year_has_its_own_days_and_no_others() {
        let day = |text: &str| text.parse::<Day>().unwrap();
        let year = Year::of(day("1993-04-05"));
        let has = |year: Year, text| year.scope().has_day(day(text));
        assert!(has(year, "1993-01-01") && has(year, "1993-12-31"));
        assert!(!has(year, "1992-12-31") && !has(year, "1994-01-01") && !has(year, "undated"));

        let undated = Year::of(Day::UNDATED);
        assert!(has(undated, "undated") && !has(undated, "2199-12-31"));
        assert_eq!([year, undated].map(|year| year.to_string()), ["1993", "undated"]);

        let since_spring = Scope { since: Some(day("1993-04-01")), ..Scope::of(Edition::Raw) };
        assert!(year.overlaps(&since_spring) && !year.is_within(&since_spring) && !undated.overlaps(&since_spring));
        assert!(undated.is_within(&Scope::of(Edition::Raw)));
    }

    #[test]
    fn only_possible_years_are_read_from_the_wire() {
        let readable: Vec<_> = (0..=u16::MAX).filter(|number| decode::<Year>(&encode(number)).is_ok()).collect();
        assert_eq!(readable, Vec::from_iter((1900..=2199).chain([9999])));
    }
}
