//! Names articles by tags, which take little more than half the room of their keys.
//!
//! The start of a key alone would not do, since a sender can find two Message-IDs whose keys start alike. So a tag also has
//! a check, which is worked out with a secret. Two such Message-IDs have the same check with a chance of 1 in 16 million.

use compeer_protocol::ShortKey;
use compeer_store::{Found, Result, View};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The start of an article's key. It is the same on every node, so all nodes take the same sample of a group's articles.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct KeyStart(pub(super) [u8; 6]);

/// What curation's rows keep of an article's key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tag {
    pub(super) start: KeyStart,
    check: [u8; 3],
}

/// The part of a tag by which its article is looked up. It includes the check, so that no sender can fill one bucket.
pub(super) type Bucket = [u8; 4];

impl Tag {
    pub(super) fn bucket(self) -> Bucket {
        let [first, second, third] = self.check;
        [first, second, third, self.start.0[0]]
    }
}

/// Makes the tags of one table of evidence.
#[derive(Clone, Copy)]
pub(super) struct Tagger {
    secret: u64,
}

impl Tagger {
    /// An index's epoch serves as the secret. It is random, never leaves the node, and lasts as long as the evidence does.
    pub(super) fn for_epoch(epoch: u64) -> Self {
        Self { secret: epoch }
    }

    pub(super) fn tag(self, key: ShortKey) -> Tag {
        let hash = xxh3_64_with_seed(key.as_bytes(), self.secret);
        Tag { start: KeyStart(key.as_bytes().as_chunks().0[0]), check: hash.to_le_bytes().as_chunks().0[0] }
    }

    /// The article in view that has this tag.
    pub(super) fn find(self, view: &View, tag: Tag) -> Result<Option<Found>> {
        Ok(view.find_by_start(tag.start.0)?.into_iter().find(|found| self.tag(found.key) == tag))
    }
}
