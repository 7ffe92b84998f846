//! Times and days in UTC, and the formats in which they are written.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use jiff::{Timestamp, civil, tz::Offset};
use serde::{Deserialize, Serialize};

use crate::value::InvalidValue;

/// A moment, as the number of seconds since 1970 began in UTC.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time(pub i64);

impl Time {
    /// The number of seconds in a day.
    pub const DAY_S: i64 = 86_400;

    pub(crate) fn from_utc(moment: civil::DateTime) -> Option<Self> {
        Some(Self(Offset::UTC.to_timestamp(moment).ok()?.as_second()))
    }

    /// A time that is too early or too late for the calendar gives its first or last moment.
    fn utc(self) -> civil::DateTime {
        let nearest = if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX };
        Offset::UTC.to_datetime(Timestamp::from_second(self.0).unwrap_or(nearest))
    }

    /// Returns the time that is `seconds` later than this one.
    pub fn plus(self, seconds: i64) -> Self {
        Self(self.0.saturating_add(seconds))
    }

    /// Returns the UTC day of this time, or [`Day::UNDATED`] if its year is not from 1900 to 2199.
    pub fn day(self) -> Day {
        Day::from_date(self.utc().date()).unwrap_or(Day::UNDATED)
    }

    /// Formats the time for an article's `Date` header.
    pub fn to_header(self) -> String {
        self.utc().strftime("%a, %d %b %Y %H:%M:%S +0000").to_string()
    }

    /// Formats the time for the `From` line that starts a message in an mbox file.
    pub fn to_mbox(self) -> String {
        self.utc().strftime("%a %b %e %H:%M:%S %Y").to_string()
    }

    /// Parses a time in the form `YYYYMMDDhhmmss`, which [`to_nntp`](Self::to_nntp) writes.
    pub fn from_nntp(text: &str) -> Option<Self> {
        Self::from_utc(civil::DateTime::strptime("%Y%m%d%H%M%S", text).ok()?)
    }

    /// Formats the time by RFC 3339, such as `1993-04-05T10:00:00Z`.
    pub fn to_rfc3339(self) -> String {
        self.utc().strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
    }

    /// Formats the time for IMAP's `INTERNALDATE`.
    pub fn to_imap(self) -> String {
        self.utc().strftime("%d-%b-%Y %H:%M:%S +0000").to_string()
    }

    /// Formats the time for the reply to NNTP's `DATE` command: `YYYYMMDDhhmmss`.
    pub fn to_nntp(self) -> String {
        self.utc().strftime("%Y%m%d%H%M%S").to_string()
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.utc().strftime("%Y-%m-%d %H:%M:%S UTC").fmt(f)
    }
}

/// A UTC day from 1900 to 2199, or [`Day::UNDATED`], which sorts after all real days.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Day(u32);

impl Day {
    /// The day under which an article is filed if its date is absent or unreadable.
    pub const UNDATED: Self = Self::pack(9999, 1, 1);
    pub(crate) const YEARS: RangeInclusive<i16> = 1900..=2199;

    const fn pack(year: u32, month: u32, day: u32) -> Self {
        Self(year << 9 | month << 5 | day)
    }

    fn from_date(date: civil::Date) -> Option<Self> {
        if !Self::YEARS.contains(&date.year()) {
            return None;
        }
        Some(Self::pack(date.year() as u32, date.month() as u32, date.day() as u32))
    }

    fn date(self) -> Option<civil::Date> {
        let year = i16::try_from(self.0 >> 9).ok()?;
        let month = (self.0 >> 5 & 15) as i8;
        let day = (self.0 & 31) as i8;
        civil::Date::new(year, month, day).ok()
    }

    /// Returns the day as the number `year << 9 | month << 5 | day`. These codes sort in the same order as days.
    pub fn code(self) -> u32 {
        self.0
    }

    /// Returns the day that has this [`code`](Self::code), if there is such a day.
    pub fn from_code(code: u32) -> Option<Self> {
        if code == Self::UNDATED.0 { Some(Self::UNDATED) } else { Self(code).date().and_then(Self::from_date) }
    }

    /// Returns the day's year, or `None` for [`UNDATED`](Self::UNDATED).
    pub fn year(self) -> Option<u32> {
        (self != Self::UNDATED).then_some(self.code() >> 9)
    }

    /// Returns the first second of the day. [`Day::UNDATED`] has none.
    pub fn start(self) -> Option<Time> {
        if self == Self::UNDATED {
            return None;
        }
        Time::from_utc(self.date()?.into())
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
