//! Identifies an article's author, the author's address, and the server at which the article was injected.

use std::{fmt, str::FromStr};

use compeer_protocol::{
    InvalidValue,
    article::{Author, Head},
};
use serde::{Deserialize, Serialize};

const MAX_SITE_BYTES: usize = 400;

/// A short hash that stands for an author, an address or a site.
/// Curation's table keeps such hashes in place of text, so purging an article leaves nothing to erase there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Id(pub(super) [u8; 10]);

impl Id {
    /// Hashes `text`. The `kind` is hashed too, so that an author and a site with the same text get different ids.
    pub(super) fn of(kind: &str, text: &str) -> Self {
        let hash = blake3::hash([kind, " ", text].concat().as_bytes());
        let (pieces, _) = hash.as_bytes().as_chunks();
        Self(pieces[0])
    }

    /// One id that stands for two others.
    pub(super) fn of_pair(first: Self, second: Self) -> Self {
        let hash = blake3::hash([first.0, second.0].as_flattened());
        Self(hash.as_bytes().as_chunks().0[0])
    }
}

/// The author, address or site that a verdict is about, in lower case. This is not an article's Subject header.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// One author, written as `name <address>`. The name is part of it because archives mask addresses.
    Author(String),
    /// Every author who uses this address, under any name.
    Address(String),
    /// Every article that was injected at this server.
    Site(String),
}

impl Subject {
    /// Returns an article's author, the author's address and the injecting site, in that order.
    pub(crate) fn all_of(head: &Head<'_>) -> [Self; 3] {
        let [author, address] = Self::of_sender(head.get("From").unwrap_or_default());
        [author, address, Self::Site(injecting_site(head))]
    }

    /// The author and the address in a `From` header.
    pub(crate) fn of_sender(from: &[u8]) -> [Self; 2] {
        let Author { name, address } = Author::canonical(from);
        [Self::Author(format!("{name} <{address}>").trim_start().into()), Self::Address(address)]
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

/// Names the server at which an article was injected, by its `Injection-Info` header or else by its `Path`.
fn injecting_site(head: &Head<'_>) -> String {
    let site = match head.get("Injection-Info") {
        Some(info) => info.split(|&byte| byte == b';').next(),
        None => head.get("Path").and_then(first_server_in_path),
    };
    let site = site.unwrap_or_default().trim_ascii();
    let clipped = &site[..site.len().min(MAX_SITE_BYTES)];
    String::from_utf8_lossy(clipped).to_lowercase()
}

/// Returns the server just left of the `.POSTED` marker in a `Path` header, or else the rightmost server.
fn first_server_in_path(path: &[u8]) -> Option<&[u8]> {
    // Each server adds its name on the left. The rightmost entry is no server, but a user name or `not-for-mail`.
    let mut oldest_first = path.rsplit(|&byte| byte == b'!').skip(1);
    let marked = oldest_first.clone().skip_while(|entry| !entry.starts_with(b".POSTED")).nth(1);
    if marked.is_some() {
        return marked;
    }
    oldest_first.find(|entry| !entry.is_empty() && !entry.starts_with(b"."))
}

/// Parses `Name <address>` as one author, and a bare address as every author who uses that address.
impl FromStr for Subject {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let Author { name, address } = Author::canonical(text.as_bytes());
        if !name.is_empty() {
            Ok(Self::Author(format!("{name} <{address}>")))
        } else if !address.is_empty() {
            Ok(Self::Address(address))
        } else {
            Err(InvalidValue::new(text, "an author such as 'Name <address>'"))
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
