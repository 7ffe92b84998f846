//! The questions that members put to each other in order to keep and read the archive together, with their answers.
//!
//! Each question is one frame, and so is its answer. A new question must go last, since they are encoded by position.

use serde::{Deserialize, Serialize};

use super::{
    inventory::Fingerprint,
    search::{SearchPart, SearchTerms},
    shard::{Shard, Year},
};
use crate::{
    article::{content, head::Head},
    edition::Edition,
    group::GroupName,
    key::ShortKey,
    mesh::identity::NodeId,
    pyramid::{Period, Tally},
};

/// A question to a member. It is answered only from what the asker may have.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Question {
    /// Asks what the member holds. The answer is an [`InventoryUpdate`](super::inventory::InventoryUpdate).
    Inventory {
        /// The years of the member's inventory that the asker has.
        known: Vec<(Year, Fingerprint)>,
        /// The fingerprint of the asker's own inventory. If that is new to the member, it asks back.
        own: Fingerprint,
    },
    /// Asks which groups the member has in these shards. The answer is a list of [`GroupYear`].
    Groups(Vec<Shard>),
    /// Asks how these groups are listed. The answer is a list of [`GroupListing`].
    Listings(Vec<GroupName>),
    /// Asks the member to prove that it has these articles. The answer has an optional [`Proof`] for each.
    Prove(Nonce, Vec<ShortKey>),
    /// Asks which articles a group has. The answer is a list of [`MonthEntries`], newest first.
    Entries {
        /// The group.
        group: GroupName,
        /// Only these years are asked for.
        years: Vec<Year>,
        /// The months whose entries the asker has.
        known: Vec<(Period, Fingerprint)>,
        /// The answer ends with the month that brings the number of articles to this.
        limit: u32,
    },
    /// Asks for a list of the [outlines](super::outline::Outline) of these articles.
    Outlines(Vec<ShortKey>),
    /// Asks for a list of the outlines of the articles that references join to any of these.
    Thread(Vec<ShortKey>),
    /// Asks for a search. The answer is a [`SearchAnswer`](super::search::SearchAnswer).
    Search(SearchTerms, SearchPart),
    /// Asks which copies the member has of these articles. The answer has a list of content hashes for each, with the
    /// served copy first.
    Copies(Vec<ShortKey>),
    /// Asks who is known in a group. The answer is a list of [`KnownAuthor`].
    Standings(GroupName),
}

impl Question {
    /// The most shards in a question for groups.
    pub const MAX_SHARDS: usize = 256;
    /// The most keys or names in a question for proofs, outlines or listings, and the most outlines of a thread.
    pub const MAX_KEYS: usize = 2048;
    /// The highest limit on a group's entries.
    pub const MAX_ENTRIES: u32 = 1_000_000;
    /// Each of the three centuries and the undated articles have a year.
    const MAX_YEARS: usize = 301;

    /// Returns whether the question is within the limits.
    pub fn is_modest(&self) -> bool {
        match self {
            Self::Inventory { known, .. } => known.len() <= Self::MAX_YEARS,
            Self::Groups(shards) => shards.len() <= Self::MAX_SHARDS,
            Self::Listings(names) => names.len() <= Self::MAX_KEYS,
            Self::Prove(_, keys) | Self::Outlines(keys) | Self::Copies(keys) => keys.len() <= Self::MAX_KEYS,
            Self::Entries { years, known, limit, .. } => {
                years.len() <= Self::MAX_YEARS && known.len() <= 12 * Self::MAX_YEARS && *limit <= Self::MAX_ENTRIES
            }
            Self::Standings(_) => true,
            Self::Thread(keys) => keys.len() <= 2,
            Self::Search(terms, part) => {
                terms.hits.max(terms.threads) <= SearchTerms::MAX_HITS && part.counted.len() <= SearchPart::MAX_COUNTED
            }
        }
    }
}

/// What a member has of one group in one year.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupYear {
    /// The group.
    pub group: GroupName,
    /// The year.
    pub year: Year,
    /// The articles.
    pub tally: Tally,
    /// How many of those are in Cur, and how many in Pur.
    pub narrower: [u64; 2],
    /// Whether the member shows the group to its readers.
    pub is_listed: bool,
}

/// An author who is known by a group's conversations.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct KnownAuthor {
    /// The start of the BLAKE3 of `author name <address>`, in lower case.
    pub author: [u8; 10],
    /// How many conversations lie between the author and a regular: 0, 1 or 2.
    pub hops: u8,
}

impl KnownAuthor {
    /// The most that an answer has.
    pub const MAX_IN_GROUP: usize = 2000;
}

/// How a member shows a group to its readers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GroupListing {
    /// The group.
    pub group: GroupName,
    /// The group's flag in `LIST ACTIVE`: `y`, `m` or `n`.
    pub flag: u8,
    /// The group's description.
    pub description: String,
}

/// The articles that a member has of one group in one month.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MonthEntries {
    /// The month.
    pub month: Period,
    /// This changes whenever an article of the month comes, goes or changes its edition.
    pub fingerprint: Fingerprint,
    /// Each article's key and edition, oldest first. It is `None` if the asker had the fingerprint.
    pub entries: Option<Vec<(ShortKey, Edition)>>,
}

/// A random value that has not been used before, so that no proof can have been worked out in advance.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Nonce(pub [u8; 16]);

/// A hash that only somebody with an article's text can make.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Proof([u8; 8]);

impl Proof {
    /// Returns the proof that a member has to give for a text. It is of no use to any other member.
    pub fn of(text: &[u8], nonce: Nonce, prover: NodeId) -> Self {
        let key = blake3::hash(&[&nonce.0[..], prover.as_bytes()].concat());
        let hash = blake3::keyed_hash(key.as_bytes(), &content::canonical(&Head::parse(text)));
        Self(hash.as_bytes().as_chunks().0[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_proof_depends_on_the_content_the_nonce_and_the_prover_but_not_on_the_path() {
        let proof = |path: &str, body: &str, nonce, prover| {
            let text = format!("Path: {path}\r\nNewsgroups: a.b\r\n\r\n{body}\r\n");
            Proof::of(text.as_bytes(), Nonce([nonce; 16]), NodeId::from([prover; 32]))
        };
        let right = proof("a", "Text", 1, 1);
        assert_eq!(proof("b!a", "Text", 1, 1), right);
        for wrong in [proof("a", "Other", 1, 1), proof("a", "Text", 2, 1), proof("a", "Text", 1, 2)] {
            assert_ne!(wrong, right);
        }
    }
}
