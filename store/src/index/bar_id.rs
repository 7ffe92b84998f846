//! Identifies what a cancel keeps out: one lock, or one text, under one Message-ID.

use std::hash::Hash;

use compeer_protocol::{ContentPrefix, ShortKey, article::Lock};
use serde::{Deserialize, Serialize};

/// Stands for one lock, or one text, under one Message-ID. It is a hash, since a sender chooses a lock's length.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct BarId(pub(super) [u8; 10]);

impl BarId {
    pub(crate) fn of_lock(article: ShortKey, lock: &str) -> Self {
        Self::of(article, b"lock", lock.as_bytes())
    }

    pub(crate) fn of_text(article: ShortKey, content: ContentPrefix) -> Self {
        Self::of(article, b"text", content.as_bytes())
    }

    /// Gives an id for each of an article's locks, in their order.
    pub(crate) fn of_locks(article: ShortKey, locks: &[Lock]) -> Vec<Self> {
        locks.iter().map(|lock| Self::of_lock(article, &lock.to_string())).collect()
    }

    fn of(article: ShortKey, kind: &[u8; 4], value: &[u8]) -> Self {
        let hash = blake3::Hasher::new().update(article.as_bytes()).update(kind).update(value).finalize();
        Self(hash.as_bytes().as_chunks().0[0])
    }
}
