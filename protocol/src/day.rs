use std::{fmt, ops::RangeInclusive, str::FromStr};

use jiff::{Timestamp, civil, tz::Offset};
use serde::{Deserialize, Serialize};

use crate::InvalidValue;

/// Seconds since 1970 began in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// Seconds in a day.
    pub const DAY_S: i64 = 86_400;

    pub(crate) fn from_utc(moment: civil::DateTime) -> Option<Self> {
        Some(Self(Offset::UTC.to_timestamp(moment).ok()?.as_second()))
    }

    fn utc(self) -> civil::DateTime {
        Offset::UTC.to_datetime(Timestamp::from_second(self.0).unwrap_or_default())
    }

    /// This time, `seconds` later.
    pub fn plus(self, seconds: i64) -> Self {
        Self(self.0.saturating_add(seconds))
    }

    /// The UTC day, or [`Day::UNDATED`] outside the years that a day can have.
    pub fn day(self) -> Day {
        Day::from_date(self.utc().date()).unwrap_or(Day::UNDATED)
    }

    /// As a `Date` header has it.
    pub fn to_header(self) -> String {
        self.utc().strftime("%a, %d %b %Y %H:%M:%S +0000").to_string()
    }

    /// As the line before a message in an mbox has it.
    pub fn to_mbox(self) -> String {
        self.utc().strftime("%a %b %e %H:%M:%S %Y").to_string()
    }

    /// From what [`to_nntp`](Self::to_nntp) gives.
    pub fn from_nntp(text: &str) -> Option<Self> {
        Self::from_utc(civil::DateTime::strptime("%Y%m%d%H%M%S", text).ok()?)
    }

    /// As RFC 3339 has it.
    pub fn to_rfc3339(self) -> String {
        self.utc().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
    }

    /// As IMAP's `INTERNALDATE` has it.
    pub fn to_imap(self) -> String {
        self.utc().strftime("%d-%b-%Y %H:%M:%S +0000").to_string()
    }

    /// As NNTP's `DATE` has it.
    pub fn to_nntp(self) -> String {
        self.utc().strftime("%Y%m%d%H%M%S").to_string()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.utc().strftime("%Y-%m-%d %H:%M:%S UTC").fmt(f)
    }
}

/// A UTC day from 1900 to 2199, or the undated partition, which sorts after them all.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Day(u32);

impl Day {
    /// Where articles go whose date is absent or unreadable.
    pub const UNDATED: Self = Self::pack(9999, 1, 1);
    pub(crate) const YEARS: RangeInclusive<i16> = 1900..=2199;

    const fn pack(year: u32, month: u32, day: u32) -> Self {
        Self(year << 9 | month << 5 | day)
    }

    fn from_date(date: civil::Date) -> Option<Self> {
        let packed = || Self::pack(date.year() as u32, date.month() as u32, date.day() as u32);
        Self::YEARS.contains(&date.year()).then(packed)
    }

    fn date(self) -> Option<civil::Date> {
        civil::Date::new(i16::try_from(self.0 >> 9).ok()?, (self.0 >> 5 & 15) as i8, (self.0 & 31) as i8).ok()
    }

    /// `year << 9 | month << 5 | day`, which sorts as days do.
    pub fn code(self) -> u32 {
        self.0
    }

    /// The day with that [`code`](Self::code).
    pub fn from_code(code: u32) -> Option<Self> {
        if code == Self::UNDATED.0 { Some(Self::UNDATED) } else { Self(code).date().and_then(Self::from_date) }
    }

    /// Its first second, unless it is the undated partition.
    pub fn start(self) -> Option<Time> {
        Time::from_utc(self.date().filter(|_| self != Self::UNDATED)?.into())
    }
}

impl FromStr for Day {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if text == "undated" {
            return Ok(Self::UNDATED);
        }
        let date = civil::Date::strptime("%Y-%m-%d", text).ok();
        date.and_then(Self::from_date).ok_or_else(|| InvalidValue::new(text, "a date from 1900 to 2199, as YYYY-MM-DD"))
    }
}

impl fmt::Display for Day {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::UNDATED => f.write_str("undated"),
            Self(code) => write!(f, "{}-{:02}-{:02}", code >> 9, code >> 5 & 15, code & 31),
        }
    }
}

impl Serialize for Day {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() { serializer.collect_str(self) } else { self.0.serialize(serializer) }
    }
}

impl<'de> Deserialize<'de> for Day {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        use serde::de::Error;
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(Error::custom)
        } else {
            Self::from_code(u32::deserialize(deserializer)?).ok_or_else(|| Error::custom("no such day"))
        }
    }
}
