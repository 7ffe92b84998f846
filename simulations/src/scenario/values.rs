//! Numbers that know their limits, so that a wrong one is reported with its line.

use std::time::Duration;

use bytesize::ByteSize;
use humantime_serde::re::humantime;
use serde::Deserialize;

const MAX_SPAN: Duration = Duration::from_secs(14 * 86_400);
const MAX_CLOCK_ERROR: Duration = Duration::from_secs(100 * 31_557_600);
const MIN_RATE: ByteSize = ByteSize::kb(16);

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "u64")]
pub(crate) struct Count<const MIN: usize, const MAX: usize>(pub(crate) usize);

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(try_from = "f64")]
pub(crate) struct Share(pub(crate) f64);

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(try_from = "humantime_serde::Serde<Duration>")]
pub(crate) struct Span(pub(crate) Duration);

/// How wrong a clock is, in seconds. Less than 0 is slow.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ClockError(pub(crate) i64);

/// Bytes a second.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Rate(pub(crate) ByteSize);

impl<const MIN: usize, const MAX: usize> TryFrom<u64> for Count<MIN, MAX> {
    type Error = String;

    fn try_from(count: u64) -> Result<Self, String> {
        let within = usize::try_from(count).ok().filter(|count| (MIN..=MAX).contains(count));
        within.map(Self).ok_or_else(|| format!("{count} is out of range: use {MIN} to {MAX}"))
    }
}

impl TryFrom<f64> for Share {
    type Error = String;

    fn try_from(share: f64) -> Result<Self, String> {
        let within = (0.0..=1.0).contains(&share).then_some(Self(share));
        within.ok_or_else(|| format!("{share} is no share: use 0 to 1, such as 0.25 for a quarter"))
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
        (*span <= MAX_SPAN).then_some(Self(*span)).ok_or("that is over 14 days: note that M is months, and m minutes")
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
        // "10 Mb" may mean bits.
        let rate = text.parse().ok().filter(|&rate| rate >= MIN_RATE && text.ends_with('B'));
        rate.map(Self)
            .ok_or_else(|| format!("{text:?} is no bandwidth: give bytes a second, from \"16 kB\", such as \"2 MB\""))
    }
}
