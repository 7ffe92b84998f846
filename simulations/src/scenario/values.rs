//! The kinds of number in a scenario. Each checks its range while it is parsed, so that a wrong value is reported with
//! its line.

use std::time::Duration;

use bytesize::ByteSize;
use humantime_serde::re::humantime;
use serde::Deserialize;

const MAX_SPAN: Duration = Duration::from_secs(400 * 86_400);
const MAX_CLOCK_ERROR: Duration = Duration::from_secs(100 * 31_557_600);
const MIN_RATE: ByteSize = ByteSize::kb(16);

/// A whole number from `MIN` to `MAX`.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "u64")]
pub(crate) struct Count<const MIN: usize, const MAX: usize>(pub(crate) usize);

/// A fraction from 0 to 1.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Share(pub(crate) f64);

/// A length of time, of up to 400 days.
#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(try_from = "humantime_serde::Serde<Duration>")]
pub(crate) struct Span(pub(crate) Duration);

/// How many seconds a clock is ahead. The number is negative for a clock that is behind.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ClockError(pub(crate) i64);

/// A bandwidth, in bytes per second.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Rate(pub(crate) ByteSize);

impl<const MIN: usize, const MAX: usize> TryFrom<u64> for Count<MIN, MAX> {
    type Error = String;

    fn try_from(count: u64) -> Result<Self, String> {
        match usize::try_from(count) {
            Ok(count) if (MIN..=MAX).contains(&count) => Ok(Self(count)),
            _ => Err(format!("{count} is out of range: use {MIN} to {MAX}")),
        }
    }
}

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(share: f64) -> Result<Self, String> {
        if !(0.0..=1.0).contains(&share) {
            return Err(format!("{share} is no share: use 0 to 1, such as 0.25 for a quarter"));
        }
        Ok(Self(share))
    }
}

impl Share {
    pub(crate) fn of(self, count: usize) -> usize {
        (self.0 * count as f64).round() as usize
    }
}

impl TryFrom<humantime_serde::Serde<Duration>> for Span {
    type Error = &'static str;

    fn try_from(span: humantime_serde::Serde<Duration>) -> Result<Self, &'static str> {
        if *span > MAX_SPAN {
            return Err("that is over 400 days: note that M is months, and m minutes");
        }
        Ok(Self(*span))
    }
}

impl TryFrom<String> for ClockError {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let sign = if text.starts_with('-') { -1 } else { 1 };
        match humantime::parse_duration(text.strip_prefix(['-', '+']).unwrap_or(&text)) {
            Ok(error) if error <= MAX_CLOCK_ERROR => Ok(Self(sign * error.as_secs() as i64)),
            _ => Err(format!("{text:?} is no step of a clock: give up to 100 years, such as \"1y\" or \"-1min\"")),
        }
    }
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.parse() {
            // The unit must end in a capital B, because "10 Mb" may mean bits.
            Ok(rate) if rate >= MIN_RATE && text.ends_with('B') => Ok(Self(rate)),
            _ => Err(format!("{text:?} is no bandwidth: give bytes a second, from \"16 kB\", such as \"2 MB\"")),
        }
    }
}
