//! The `[listen]` section, which says where each service listens.

use std::{
    net::{Ipv4Addr, SocketAddr},
    str::FromStr,
};

use compeer_protocol::InvalidValue;
use serde::Deserialize;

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
    pub(crate) pop3: Listen,
    pub(crate) pop3s: Listen,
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
            pop3: Listen(None),
            pop3s: Listen(None),
        }
    }
}

impl Listeners {
    pub(crate) fn by_service(&self) -> [(&'static str, Option<SocketAddr>); 9] {
        [
            ("nntp", self.nntp.0),
            ("nntps", self.nntps.0),
            ("http", self.http.0),
            ("https", self.https.0),
            ("imap", self.imap.0),
            ("imaps", self.imaps.0),
            ("pop3", self.pop3.0),
            ("pop3s", self.pop3s.0),
            ("mesh", self.mesh.0),
        ]
    }
}

/// The address of one service. It is written as `IP:PORT`, or as `off` for `None`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Listen(pub(crate) Option<SocketAddr>);

impl FromStr for Listen {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if text == "off" {
            return Ok(Self(None));
        }
        let address = text.parse().map_err(|_| InvalidValue::new(text, "IP:PORT, such as 127.0.0.1:1119, or off"))?;
        Ok(Self(Some(address)))
    }
}

impl TryFrom<String> for Listen {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        text.parse()
    }
}
