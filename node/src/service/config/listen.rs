use std::{
    net::{Ipv4Addr, SocketAddr},
    str::FromStr,
};

use compeer_protocol::InvalidValue;
use serde::Deserialize;

/// Where each service listens.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Listeners {
    pub(crate) nntp: Listen,
    pub(crate) nntps: Listen,
    pub(crate) mesh: Listen,
    pub(crate) http: Listen,
    pub(crate) https: Listen,
    pub(crate) imap: Listen,
    pub(crate) imaps: Listen,
}

impl Default for Listeners {
    fn default() -> Self {
        let loopback = |port| Listen(Some((Ipv4Addr::LOCALHOST, port).into()));
        Self {
            nntp: loopback(1119),
            nntps: Listen(None),
            mesh: loopback(4119),
            http: loopback(8119),
            https: Listen(None),
            imap: loopback(1143),
            imaps: Listen(None),
        }
    }
}

/// `IP:PORT`, or `off`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Listen(pub(crate) Option<SocketAddr>);

impl FromStr for Listen {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let address = (text != "off").then(|| text.parse()).transpose();
        address.map(Self).map_err(|_| InvalidValue::new(text, "IP:PORT, such as 127.0.0.1:1119, or off"))
    }
}

impl TryFrom<String> for Listen {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        text.parse()
    }
}
