//! Detects what an article may repeat: it hashes the article's body and links into fingerprints.
//!
//! To count a new kind of repeat, add a variant to [`Fingerprint`] and make it in [`fingerprints`]. Then give it limits
//! in `repeats.rs` and words in `repetition_reason` in `explain.rs`, and raise `VERSION` in `curator.rs`.

use compeer_protocol::Article;
use serde::{Deserialize, Serialize};

use super::{
    author::{Id, Subject},
    text,
};
use crate::base::settings::curation::Policy;

/// The hash of something in an article that a flood would repeat.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Fingerprint {
    Body(Id),
    Link(Id),
    /// A link's host together with the article's first group. This catches floods that vary the rest of the link.
    Host(Id),
}

/// Returns an article's fingerprints, each of them once.
pub(super) fn fingerprints(article: &Article, body: &str, author: &Subject, policy: &Policy) -> Vec<Fingerprint> {
    let mut fingerprints = Vec::new();
    if !body.trim().is_empty() {
        fingerprints.push(Fingerprint::Body(Id::of("body", body.trim())));
    }
    let first_name = author.text().split(' ').next().unwrap_or_default();
    for link in text::own_links(body, first_name) {
        let host = link.split(['/', '?', ':']).next().unwrap_or_default();
        if !policy.allows_site(host) {
            let first_group = article.groups()[0].as_str();
            fingerprints.push(Fingerprint::Link(Id::of("link", &link)));
            fingerprints.push(Fingerprint::Host(Id::of("host", &format!("{first_group} {host}"))));
        }
    }
    fingerprints.sort_unstable();
    fingerprints.dedup();
    fingerprints
}
