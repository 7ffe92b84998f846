//! Where another server is, and how to get in.

use std::{fmt, net::IpAddr, path::PathBuf, str::FromStr};

use compeer_protocol::InvalidValue;
use serde::{Deserialize, Serialize};

/// `HOST:PORT`, `nntp://HOST[:PORT]` or, with TLS from the start, `nntps://HOST[:PORT]`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ServerAddress {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) is_tls: bool,
}

impl ServerAddress {
    fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("nntp", text));
        let is_tls = match scheme.to_ascii_lowercase().as_str() {
            "nntp" => false,
            "nntps" => true,
            _ => return None,
        };
        let rest = rest.trim_end_matches('/');
        // The colons of an IPv6 address in brackets do not start a port.
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)?),
            None => (rest, if is_tls { 563 } else { 119 }),
        };
        let is_name =
            !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        let host = if is_name {
            host
        } else {
            host.strip_prefix('[')?.strip_suffix(']').filter(|inner| inner.parse::<IpAddr>().is_ok())?
        };
        Some(Self { host: host.to_ascii_lowercase(), port, is_tls })
    }
}

impl FromStr for ServerAddress {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::parse(text)
            .ok_or_else(|| InvalidValue::new(text, "a server such as news.example.org:119 or nntps://news.example.org"))
    }
}

impl fmt::Display for ServerAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(f, "nntp{}://{open}{}{close}:{}", if self.is_tls { "s" } else { "" }, self.host, self.port)
    }
}

impl TryFrom<String> for ServerAddress {
    type Error = InvalidValue;

    fn try_from(text: String) -> Result<Self, InvalidValue> {
        text.parse()
    }
}

impl From<ServerAddress> for String {
    fn from(address: ServerAddress) -> Self {
        address.to_string()
    }
}

/// How to prove who this node is, and check who the server is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Credentials {
    /// The account to log in with.
    pub user: Option<String>,
    /// A file whose first line is the password.
    pub password_file: Option<PathBuf>,
    /// Whether to use `STARTTLS`. By default it is used if a password would cross the network, or a certificate is named.
    pub starttls: Option<bool>,
    /// The server's own certificate or its issuer's, to trust in place of the system's.
    pub certificate: Option<PathBuf>,
}

/// Everything that is needed to connect to a news server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Endpoint {
    /// The server's host and port.
    pub address: ServerAddress,
    /// How to log in, and which certificate to trust.
    pub credentials: Credentials,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_or_refused() {
        for (text, expected) in [
            ("News.example:1119", Some("nntp://news.example:1119")),
            ("nntps://news.example/", Some("nntps://news.example:563")),
            ("[::1]", Some("nntp://[::1]:119")),
            ("nntp://me:secret@news.example", None),
            ("http://news.example", None),
            ("news.example:0", None),
            ("::1", None),
        ] {
            assert_eq!(text.parse::<ServerAddress>().ok().map(String::from).as_deref(), expected);
        }
    }
}
