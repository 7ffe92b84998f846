//! The partition pyramid: counts of articles and sums of their keys, for all time and for each year, month and day.
//!
//! Two nodes find where their articles differ by comparing these sums from the top down.

use std::{fmt, iter, ops};

use serde::{Deserialize, Serialize};

use crate::{
    day::Day,
    key::{Key, ShortKey},
    value::InvalidValue,
};

/// All time, a year, a month or a day. It is stored like a [day's code](Day::code), with zero for the day of a month,
/// and for the month and day of a year.
///
/// Undated articles are filed under one day of the year 9999.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Period(u32);

/// Parses a period written as `1993`, `1993-04`, `1993-04-05` or `undated`.
impl std::str::FromStr for Period {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dashes = text.matches('-').count().min(2);
        // A year or a month is completed to its first day, so that it can be parsed as a day.
        let completion = if text == "undated" { "" } else { ["-01-01", "-01", ""][dashes] };
        let level = dashes + 1;
        match format!("{text}{completion}").parse() {
            Ok(first_day) => Ok(Self::holding(first_day)[level]),
            Err(_) => Err(InvalidValue::new(text, "a date such as 1993, 1993-04 or 1993-04-05")),
        }
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.year(), self.month(), Day::from_code(self.0)) {
            (Some(_), _, Some(day)) => day.fmt(f),
            (Some(year), Some(month), None) => write!(f, "{year}-{month:02}"),
            (Some(year), None, None) => year.fmt(f),
            (None, ..) => f.write_str(if *self == Self::ALL { "" } else { "undated" }),
        }
    }
}

impl Period {
    /// All time, which is the top of the pyramid.
    pub const ALL: Self = Self(0);
    /// The level of the years.
    pub const YEAR_LEVEL: usize = 1;
    /// The level of the months.
    pub const MONTH_LEVEL: usize = 2;
    /// The [`level`](Self::level) of a day.
    pub const DAY_LEVEL: usize = 3;
    /// For each level, how many low bits of a day's code vary within one period.
    const FREE_BITS: [u32; 4] = [24, 9, 5, 0];

    /// Returns the four periods that contain a day: all time, its year, its month and the day itself.
    pub fn holding(day: Day) -> [Self; 4] {
        Self::FREE_BITS.map(|bits| Self(day.code() >> bits << bits))
    }

    /// Returns the period that has this [`code`](Self::code), if there is such a period.
    pub fn from_code(code: u32) -> Option<Self> {
        let period = Self(code);
        // A year's first day has month 1 and day 1, and a month's has day 1.
        let first_day = code | [0, 1 << 5 | 1, 1, 0][period.level()];
        if period == Self::ALL || Day::from_code(first_day).is_some() { Some(period) } else { None }
    }

    /// Returns the period as a number. By these codes, periods sort by date, each just before the periods within it.
    pub fn code(self) -> u32 {
        self.0
    }

    /// Returns the year in which the period lies. All time has none, and neither have the periods of undated articles.
    pub fn year(self) -> Option<u32> {
        let year = self.0 >> 9;
        if year == 0 || year == Day::UNDATED.code() >> 9 { None } else { Some(year) }
    }

    /// Returns the year in which the period lies, as a period.
    pub fn whole_year(self) -> Self {
        Self(self.0 & !511)
    }

    /// Returns the month in which the period lies, from 1 to 12. A period that is longer than a month, or undated, has
    /// none.
    pub fn month(self) -> Option<u32> {
        let month = self.0 >> 5 & 15;
        if self.year().is_some() && month > 0 { Some(month) } else { None }
    }

    /// Returns the period's depth in the pyramid: 0 for all time, 1 for a year, 2 for a month and 3 for a day.
    pub fn level(self) -> usize {
        Self::FREE_BITS.iter().position(|&bits| self.0.trailing_zeros() >= bits).unwrap_or(Self::DAY_LEVEL)
    }

    /// Returns the range of the codes of this period and of all periods within it.
    pub fn codes(self) -> ops::RangeInclusive<u32> {
        self.0..=self.0 | ((1 << Self::FREE_BITS[self.level()]) - 1)
    }
}

/// A part of the archive that two nodes compare. It is either a period, or a **slice** of one day: those of the day's
/// articles whose short keys start with certain hexadecimal digits.
///
/// A cell sorts just before its children, and the children sort oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cell {
    period: Period,
    /// The hexadecimal digits with which the keys of a slice start, in the high bits.
    prefix: u32,
    /// How many digits the prefix has. A whole period has none.
    digits: u8,
}

impl Cell {
    /// The cell that holds every article.
    pub const ROOT: Self = Self { period: Period::ALL, prefix: 0, digits: 0 };
    const MAX_DIGITS: u8 = 8;

    /// Returns the cell's period. For a slice, that is the day of which it is a part.
    pub fn period(self) -> Period {
        self.period
    }

    /// Returns whether the cell is only a part of a day.
    pub fn is_slice(self) -> bool {
        self.digits > 0
    }

    /// Returns whether the cell's children are slices. No sums are stored for slices, so a node has to add them up from
    /// their articles.
    pub(crate) fn has_slices(self) -> bool {
        self.period.level() == Period::DAY_LEVEL
    }

    /// Returns whether all of the other cell lies within this one.
    pub(crate) fn contains(self, other: Self) -> bool {
        let keys = other.keys();
        self.period.codes().contains(&other.period.code())
            && self.period.level() <= other.period.level()
            && self.keys().contains(keys.start())
            && self.keys().contains(keys.end())
    }

    /// Returns the range of keys that the cell's articles can have.
    pub fn keys(self) -> ops::RangeInclusive<ShortKey> {
        let first = u128::from(self.prefix) << 96;
        ShortKey::from_number(first)..=ShortKey::from_number(first | u128::MAX >> (4 * self.digits))
    }

    /// Returns whether an article with this day and key belongs in the cell.
    pub fn holds(self, day: Day, key: ShortKey) -> bool {
        self.period.codes().contains(&day.code()) && self.keys().contains(&key)
    }

    /// Returns the child in which one of this cell's articles belongs. The narrowest slices have no children.
    pub fn child_holding(self, day: Day, key: ShortKey) -> Option<Self> {
        match Period::holding(day).get(self.period.level() + 1) {
            Some(&period) => Some(period.into()),
            None => {
                let next_digit = key.number() << (4 * self.digits) >> 124;
                self.child(next_digit as u16)
            }
        }
    }

    /// Returns the child with this index, if there can be one. Depending on the cell's level, the index is a year, a
    /// month, a day of the month, or the next hexadecimal digit of the keys.
    pub(crate) fn child(self, index: u16) -> Option<Self> {
        let index = u32::from(index);
        match Period::FREE_BITS.get(self.period.level() + 1) {
            Some(bits) => {
                let code = self.period.0 + (index << bits);
                if index == 0 || !self.period.codes().contains(&code) {
                    return None;
                }
                Period::from_code(code).map(Self::from)
            }
            None if index < 16 && self.digits < Self::MAX_DIGITS => Some(Self {
                period: self.period,
                prefix: self.prefix | index << (28 - 4 * self.digits),
                digits: self.digits + 1,
            }),
            None => None,
        }
    }

    /// Returns the cell's parent, and the index that the cell has among that parent's children.
    pub(crate) fn parent(self) -> Option<(Self, u16)> {
        if self.is_slice() {
            let shift = 32 - 4 * u32::from(self.digits);
            let parent = Self { period: self.period, prefix: self.prefix & !(15 << shift), digits: self.digits - 1 };
            return Some((parent, (self.prefix >> shift & 15) as u16));
        }
        let level = self.period.level();
        let parent_bits = Period::FREE_BITS[level.checked_sub(1)?];
        let parent = self.period.0 >> parent_bits << parent_bits;
        let index = (self.period.0 - parent) >> Period::FREE_BITS[level];
        Some((Period(parent).into(), index as u16))
    }

    /// Returns whether the cell can be reached by descending from the root. A cell that another node sent may be one
    /// that cannot exist.
    pub(crate) fn is_valid(self) -> bool {
        if self == Self::ROOT {
            return true;
        }
        if self.digits > Self::MAX_DIGITS {
            return false;
        }
        self.parent().is_some_and(|(parent, index)| parent.is_valid() && parent.child(index) == Some(self))
    }
}

impl From<Period> for Cell {
    fn from(period: Period) -> Self {
        Self { period, prefix: 0, digits: 0 }
    }
}

/// An article as a cell counts it: once for each of its groups that is in the scope being compared.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Item {
    /// The article's short key.
    pub key: ShortKey,
    /// The number of the article's groups that are in scope, which is how many times the article counts.
    pub weight: u16,
}

/// A count of articles and the sum of their keys modulo 2^256. A node stores these for each period.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sum {
    count: u64,
    #[serde(with = "postcard::fixint::be")]
    high: u128,
    #[serde(with = "postcard::fixint::be")]
    low: u128,
}

impl Sum {
    /// Returns the sum of a single key, with a count of 1.
    pub fn of(key: Key) -> Self {
        let (high, low) = key.halves();
        Self { count: 1, high, low }
    }

    /// Returns the count and the low half of the sum, which are what nodes compare.
    pub fn tally(self) -> Tally {
        Tally { count: self.count, sum: self.low }
    }
}

impl ops::AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        let (low, carry) = self.low.overflowing_add(other.low);
        let high = self.high.wrapping_add(other.high).wrapping_add(carry.into());
        *self = Self { count: self.count.wrapping_add(other.count), high, low };
    }
}

impl ops::Neg for Sum {
    type Output = Self;

    fn neg(self) -> Self {
        let high = (!self.high).wrapping_add((self.low == 0).into());
        Self { count: self.count.wrapping_neg(), high, low: self.low.wrapping_neg() }
    }
}

impl iter::Sum for Sum {
    fn sum<I: Iterator<Item = Self>>(sums: I) -> Self {
        let mut total = Self::default();
        for sum in sums {
            total += sum;
        }
        total
    }
}

/// Writes the sum in hexadecimal, without the count.
impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}{:032x}", self.high, self.low)
    }
}

/// A count of articles and the sum of their short keys modulo 2^128.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// The number of articles, with each counted once for each of its groups that is in scope.
    pub count: u64,
    #[serde(with = "postcard::fixint::be")]
    pub(crate) sum: u128,
}

impl From<Item> for Tally {
    fn from(item: Item) -> Self {
        Self { count: item.weight.into(), sum: item.key.number().wrapping_mul(item.weight.into()) }
    }
}

impl ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { count: self.count.wrapping_add(other.count), sum: self.sum.wrapping_add(other.sum) }
    }
}

impl ops::Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { count: self.count.wrapping_sub(other.count), sum: self.sum.wrapping_sub(other.sum) }
    }
}

/// The difference between two tallies. If their sums are close, it is stored in fewer bytes than a tally.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offset {
    count: i64,
    sum: i128,
}

impl From<Tally> for Offset {
    fn from(difference: Tally) -> Self {
        Self { count: difference.count.cast_signed(), sum: difference.sum.cast_signed() }
    }
}

impl From<Offset> for Tally {
    fn from(offset: Offset) -> Self {
        Self { count: offset.count.cast_unsigned(), sum: offset.sum.cast_unsigned() }
    }
}

impl<T: Into<Self>> iter::Sum<T> for Tally {
    fn sum<I: Iterator<Item = T>>(parts: I) -> Self {
        parts.fold(Self::default(), |total, part| total + part.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::day::Time;

    #[test]
    fn sums_carry_and_wrap() {
        let mut one = [0; 32];
        one[31] = 1;
        let mut sum = Sum::of(Key::from([0xff; 32]));
        sum += Sum::of(Key::from(one));
        assert_eq!((sum.to_string(), sum.count), ("0".repeat(64), 2));
        sum += -Sum::of(Key::from(one));
        assert_eq!(sum, Sum::of(Key::from([0xff; 32])));
    }

    #[test]
    fn cells_that_cannot_exist_are_invalid() {
        let year = Cell::ROOT.child(1999).unwrap();
        assert_eq!((year.child(0), year.child(13), year.child(17)), (None, None, None));
        assert_eq!(year.child(2).unwrap().child(29), None);
        assert!(!Cell { digits: 1, ..year }.is_valid());
        assert!(!Cell { prefix: 1, ..year }.is_valid());
        assert!(!Cell { digits: 200, ..year }.is_valid());
        assert!(!Cell::from(Period(u32::MAX)).is_valid());
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn an_article_has_one_line_of_cells(seconds in 0..9_000_000_000i64, key: [u8; 16]) {
            let (day, key) = (Time(seconds).day(), ShortKey::from(key));
            let line: Vec<_> = iter::successors(Some(Cell::ROOT), |cell| cell.child_holding(day, key)).collect();
            prop_assert_eq!(line.len(), 12);
            for pair in line.windows(2) {
                prop_assert!(pair[0] < pair[1] && pair[1].is_valid() && pair[1].holds(day, key));
                prop_assert_eq!(pair[1].parent().map(|parent| parent.0), Some(pair[0]));
            }
        }
    }
}
