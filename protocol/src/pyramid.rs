//! The partition pyramid: counts and sums of keys, by year, month and day.

use std::{fmt, iter, ops};

use serde::{Deserialize, Serialize};

use crate::{Day, Key, ShortKey};

/// All time, a year, a month or a day: a [day's code](Day::code) with its finer parts zero.
///
/// The undated partition is the one day of year 9999.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Period(u32);

/// `1993`, `1993-04`, `1993-04-05` or `undated`.
impl std::str::FromStr for Period {
    type Err = crate::InvalidValue;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let dashes = text.matches('-').count().min(2);
        let rest = if text == "undated" { "" } else { ["-01-01", "-01", ""][dashes] };
        let period = format!("{text}{rest}").parse().map(|day| Self::holding(day)[dashes + 1]);
        period.map_err(|_| crate::InvalidValue::new(text, "a date such as 1993, 1993-04 or 1993-04-05"))
    }
}

impl std::fmt::Display for Period {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.year(), self.month(), Day::from_code(self.0)) {
            (Some(_), _, Some(day)) => day.fmt(f),
            (Some(year), Some(month), None) => write!(f, "{year}-{month:02}"),
            (Some(year), None, None) => year.fmt(f),
            (None, ..) => f.write_str(if *self == Self::ALL { "" } else { "undated" }),
        }
    }
}

impl Period {
    /// The top of the pyramid.
    pub const ALL: Self = Self(0);
    /// The [`level`](Self::level) of a day.
    pub const DAY_LEVEL: usize = 3;
    /// For each level, how many low bits of a day's code vary within one period.
    const FREE_BITS: [u32; 4] = [24, 9, 5, 0];

    /// The four periods that hold a day, widest first.
    pub fn holding(day: Day) -> [Self; 4] {
        Self::FREE_BITS.map(|bits| Self(day.code() >> bits << bits))
    }

    /// The period with that code.
    pub fn from_code(code: u32) -> Option<Self> {
        let period = Self(code);
        let first_day = code | [0, 1 << 5 | 1, 1, 0][period.level()];
        (code == 0 || Day::from_code(first_day).is_some()).then_some(period)
    }

    /// Sorts a period just before its parts, and those by date.
    pub fn code(self) -> u32 {
        self.0
    }

    /// The year that it lies in. All time and the undated partition have none.
    pub fn year(self) -> Option<u32> {
        Some(self.0 >> 9).filter(|&year| year != 0 && year != Day::UNDATED.code() >> 9)
    }

    /// The same as a period.
    pub fn whole_year(self) -> Self {
        Self(self.0 & !511)
    }

    /// From 1, unless it is more than a month, or undated.
    pub fn month(self) -> Option<u32> {
        self.year().map(|_| self.0 >> 5 & 15).filter(|&month| month > 0)
    }

    /// 0 for all time, then year, month and day.
    pub fn level(self) -> usize {
        Self::FREE_BITS.iter().position(|&bits| self.0.trailing_zeros() >= bits).unwrap_or(Self::DAY_LEVEL)
    }

    /// The codes of all periods within this one.
    pub fn codes(self) -> ops::RangeInclusive<u32> {
        self.0..=self.0 | ((1 << Self::FREE_BITS[self.level()]) - 1)
    }
}

/// What two nodes compare: a period, or the slice of one day whose keys start with some hexadecimal digits.
///
/// A cell sorts just before its children, and those oldest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Cell {
    period: Period,
    /// The digits, in the high bits.
    prefix: u32,
    digits: u8,
}

impl Cell {
    /// Everything.
    pub const ROOT: Self = Self { period: Period::ALL, prefix: 0, digits: 0 };
    const MAX_DIGITS: u8 = 8;

    /// Its period.
    pub fn period(self) -> Period {
        self.period
    }

    /// Whether it is less than a whole day.
    pub fn is_slice(self) -> bool {
        self.digits > 0
    }

    /// Whether its children are slices. Those have no stored sums, and are added up from their articles.
    pub(crate) fn has_slices(self) -> bool {
        self.period.level() == Period::DAY_LEVEL
    }

    /// Whether all of another cell lies in it.
    pub(crate) fn contains(self, other: Self) -> bool {
        let keys = other.keys();
        self.period.codes().contains(&other.period.code())
            && self.period.level() <= other.period.level()
            && self.keys().contains(keys.start())
            && self.keys().contains(keys.end())
    }

    /// The keys that can be in it.
    pub fn keys(self) -> ops::RangeInclusive<ShortKey> {
        let first = u128::from(self.prefix) << 96;
        ShortKey::from_number(first)..=ShortKey::from_number(first | u128::MAX >> (4 * self.digits))
    }

    /// Whether an article belongs in it.
    pub fn holds(self, day: Day, key: ShortKey) -> bool {
        self.period.codes().contains(&day.code()) && self.keys().contains(&key)
    }

    /// The child in which an article of this cell belongs.
    pub fn child_holding(self, day: Day, key: ShortKey) -> Option<Self> {
        match Period::holding(day).get(self.period.level() + 1) {
            Some(&period) => Some(period.into()),
            None => self.child((key.number() << (4 * self.digits) >> 124) as u16),
        }
    }

    /// Its child for that year, month, day of the month or next digit.
    pub(crate) fn child(self, index: u16) -> Option<Self> {
        let index = u32::from(index);
        match Period::FREE_BITS.get(self.period.level() + 1) {
            Some(bits) => {
                let code = self.period.0 + (index << bits);
                Period::from_code(code).filter(|_| index > 0 && self.period.codes().contains(&code)).map(Self::from)
            }
            None => (index < 16 && self.digits < Self::MAX_DIGITS).then(|| Self {
                period: self.period,
                prefix: self.prefix | index << (28 - 4 * self.digits),
                digits: self.digits + 1,
            }),
        }
    }

    /// Its parent, and which child of that it is.
    pub(crate) fn parent(self) -> Option<(Self, u16)> {
        if self.is_slice() {
            let shift = 32 - 4 * u32::from(self.digits);
            let parent = Self { period: self.period, prefix: self.prefix & !(15 << shift), digits: self.digits - 1 };
            return Some((parent, (self.prefix >> shift & 15) as u16));
        }
        let level = self.period.level();
        let parent_bits = Period::FREE_BITS[level.checked_sub(1)?];
        let parent = self.period.0 >> parent_bits << parent_bits;
        Some((Period(parent).into(), ((self.period.0 - parent) >> Period::FREE_BITS[level]) as u16))
    }

    /// Whether a cell that came from a peer can be reached from the root.
    pub(crate) fn is_valid(self) -> bool {
        let descends = |(parent, index): (Self, u16)| parent.is_valid() && parent.child(index) == Some(self);
        self == Self::ROOT || self.digits <= Self::MAX_DIGITS && self.parent().is_some_and(descends)
    }
}

impl From<Period> for Cell {
    fn from(period: Period) -> Self {
        Self { period, prefix: 0, digits: 0 }
    }
}

/// An article in a cell. It counts once for each of its groups that is in scope.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Item {
    /// Its key.
    pub key: ShortKey,
    /// How many times it counts.
    pub weight: u16,
}

/// A count, and a sum of keys modulo 2^256: what a cell stores.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sum {
    count: u64,
    #[serde(with = "postcard::fixint::be")]
    high: u128,
    #[serde(with = "postcard::fixint::be")]
    low: u128,
}

impl Sum {
    /// Of one key.
    pub fn of(key: Key) -> Self {
        let (high, low) = key.halves();
        Self { count: 1, high, low }
    }

    /// The part that is compared between nodes.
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
        sums.for_each(|sum| total += sum);
        total
    }
}

/// The sum, in hexadecimal.
impl fmt::Display for Sum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}{:032x}", self.high, self.low)
    }
}

/// A count, and a sum of short keys modulo 2^128.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Articles, each counted once per group.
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

impl<T: Into<Self>> iter::Sum<T> for Tally {
    fn sum<I: Iterator<Item = T>>(parts: I) -> Self {
        parts.fold(Self::default(), |total, part| total + part.into())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Time;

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
