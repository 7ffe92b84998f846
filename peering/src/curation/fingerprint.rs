//! Detects what an article may repeat: it hashes the article's body and links into fingerprints.
//!
//! To count a new kind of repeat, add a variant to [`Fingerprint`] and make it in [`fingerprints`]. Then give it limits
//! in `repeats.rs` and words in `repetition_reason` in `explain.rs`, and raise `VERSION` in `curator.rs`.

use compeer_protocol::Article;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use super::{author::Subject, text};
use crate::base::settings::curation::Policy;

/// The hash of something in an article that a flood would repeat.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Fingerprint {
    Body(TextHash),
    Link(TextHash),
    /// A link's host together with the article's first group. This catches floods that vary the rest of the link.
    Host(TextHash),
}

/// A short hash of a body or a link. Among a billion texts, about thirty pairs share a hash, and so are counted together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct TextHash(pub(super) [u8; 7]);

impl TextHash {
    pub(super) fn start(self) -> TextHashStart {
        TextHashStart(self.0.as_chunks().0[0])
    }
}

/// The first bytes of a [`TextHash`]. Among a billion texts, about 60 start alike.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TextHashStart(pub(super) [u8; 3]);

enum Kind {
    Body,
    Link,
    Host,
}

/// The hash is quick, and not secure. Whoever could make a text with another's hash could as well repeat the text itself.
/// Two of its bits name the kind, since each kind has limits of its own and must not share a count with another.
fn hash_of(kind: Kind, text: &str) -> TextHash {
    let mut hash: [u8; 7] = xxh3_128(text.as_bytes()).to_le_bytes().as_chunks().0[0];
    hash[6] = hash[6] << 2 | kind as u8;
    TextHash(hash)
}

/// Returns an article's fingerprints, each of them once.
pub(super) fn fingerprints(article: &Article, body: &str, author: &Subject, policy: &Policy) -> Vec<Fingerprint> {
    let mut fingerprints = Vec::new();
    if !body.trim().is_empty() {
        fingerprints.push(Fingerprint::Body(hash_of(Kind::Body, body.trim())));
    }
    let first_name = author.text().split(' ').next().unwrap_or_default();
    for link in text::own_links(body, first_name) {
        let host = link.split(['/', '?', ':']).next().unwrap_or_default();
        if !policy.allows_site(host) {
            let first_group = article.groups()[0].as_str();
            fingerprints.push(Fingerprint::Link(hash_of(Kind::Link, &link)));
            fingerprints.push(Fingerprint::Host(hash_of(Kind::Host, &format!("{first_group} {host}"))));
        }
    }
    fingerprints.sort_unstable();
    fingerprints.dedup();
    fingerprints
}
