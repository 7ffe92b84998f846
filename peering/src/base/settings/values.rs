//! Values that several settings share: addresses, ages and sizes.

use std::{fmt, net::IpAddr, str::FromStr, time::Duration};

use bytesize::ByteSize;
use compeer_protocol::InvalidValue;
use humantime_serde::re::humantime;
use ipnet::IpNet;
use serde::{Deserialize, Serialize};

/// One IP address, or a range in CIDR notation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Network(IpNet);

impl Network {
    /// The number of leading bits that an address must match.
    pub(super) fn prefix_len(&self) -> u8 {
        self.0.prefix_len()
    }

    /// Whether the address is in this range.
    pub fn has(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }
}

impl FromStr for Network {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(|address| address.to_canonical().into()));
        network.map(Self).map_err(|_| InvalidValue::new(text, "an IP address, or a range such as 192.0.2.0/24"))
    }
}

impl TryFrom<String> for Network {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        text.parse()
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.prefix_len() == self.0.max_prefix_len() { self.0.addr().fmt(f) } else { self.0.fmt(f) }
    }
}

impl From<Network> for String {
    fn from(network: Network) -> Self {
        network.to_string()
    }
}

/// A length of time, such as `30d`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Age(pub(crate) Duration);

impl TryFrom<String> for Age {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        // The library reads "6m" as minutes, but whoever writes it may mean months.
        let is_ambiguous = text.split(|c: char| !c.is_alphabetic()).any(|unit| unit.eq_ignore_ascii_case("m"));
        let allowed = Duration::from_secs(1)..=Duration::from_secs(1000 * 366 * 86_400);
        let age = humantime::parse_duration(&text)
            .ok()
            .filter(|age| !is_ambiguous && allowed.contains(age) && age.subsec_nanos() == 0);
        age.map(Self)
            .ok_or_else(|| InvalidValue::new(&text, "a time such as \"90min\", \"30d\", \"6months\" or \"2y\""))
    }
}

impl FromStr for Age {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        text.to_owned().try_into()
    }
}

impl From<Age> for Duration {
    fn from(age: Age) -> Self {
        age.0
    }
}

impl From<Duration> for Age {
    fn from(duration: Duration) -> Self {
        Self(duration)
    }
}

impl From<Age> for String {
    fn from(age: Age) -> Self {
        age.to_string()
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(31_557_600, "y"), (2_630_016, "months"), (86_400, "d"), (3600, "h"), (60, "min")];
        let (size, unit) =
            units.into_iter().find(|(size, _)| self.0.as_secs().is_multiple_of(*size)).unwrap_or((1, "s"));
        write!(f, "{}{unit}", self.0.as_secs() / size)
    }
}

/// Writes a size as a number of bytes, because `ByteSize` would write it rounded.
pub(crate) fn exact_size<S: serde::Serializer>(size: &Option<ByteSize>, serializer: S) -> Result<S::Ok, S::Error> {
    size.map(|size| size.as_u64()).serialize(serializer)
}
