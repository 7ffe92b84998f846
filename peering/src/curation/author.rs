//! Who an article is from, and where it was posted.

use std::{fmt, str::FromStr};

use compeer_protocol::{
    InvalidValue,
    article::{Author, Head},
};
use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 400;

/// Stands for an author, a body or a link. Only these are kept, so a purge has no text to erase here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Id(pub(super) [u8; 10]);

impl Id {
    pub(super) fn of(kind: &str, text: &str) -> Self {
        let hash = blake3::Hasher::new().update(kind.as_bytes()).update(b" ").update(text.as_bytes()).finalize();
        Self(hash.as_bytes().as_chunks().0[0])
    }
}

/// Whom a verdict is about, in lower case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// `name <address>`. The name counts, since archives mask addresses.
    Author(String),
    /// Every name with this address.
    Address(String),
    /// Whatever was injected at this server.
    Site(String),
}

impl Subject {
    /// An article's author, its address and its site: the narrowest first.
    pub(crate) fn all_of(head: &Head<'_>) -> [Self; 3] {
        let Author { name, address } = Author::canonical(head.get("From").unwrap_or_default());
        [
            Self::Author(format!("{name} <{address}>").trim_start().into()),
            Self::Address(address),
            Self::Site(site(head)),
        ]
    }

    pub(super) fn id(&self) -> Id {
        match self {
            Self::Author(text) => Id::of("author", text),
            Self::Address(text) => Id::of("address", text),
            Self::Site(text) => Id::of("site", text),
        }
    }

    pub(super) fn text(&self) -> &str {
        let (Self::Author(text) | Self::Address(text) | Self::Site(text)) = self;
        text
    }
}

fn clipped(value: &[u8]) -> String {
    String::from_utf8_lossy(&value[..value.len().min(MAX_NAME_BYTES)]).to_lowercase()
}

fn site(head: &Head<'_>) -> String {
    let stated = head.get("Injection-Info").and_then(|info| info.split(|&byte| byte == b';').next());
    let from_path = || {
        let mut servers = head.get("Path")?.rsplit(|&byte| byte == b'!').skip(1);
        let after_mark = servers.clone().skip_while(|entry| !entry.starts_with(b".POSTED")).nth(1);
        after_mark.or_else(|| servers.find(|entry| !entry.is_empty() && !entry.starts_with(b".")))
    };
    clipped(stated.or_else(from_path).unwrap_or_default().trim_ascii())
}

/// A bare address stands for every name that uses it.
impl FromStr for Subject {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let Author { name, address } = Author::canonical(text.as_bytes());
        match (name, address) {
            (name, address) if name.is_empty() && address.is_empty() => {
                Err(InvalidValue::new(text, "an author such as 'Name <address>'"))
            }
            (name, address) if name.is_empty() => Ok(Self::Address(address)),
            (name, address) => Ok(Self::Author(format!("{name} <{address}>"))),
        }
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Author(text) => write!(f, "author {text}"),
            Self::Address(text) => write!(f, "address {text}"),
            Self::Site(text) => write!(f, "site {text}"),
        }
    }
}
