//! What the journal records.

use compeer_protocol::{ArticleNumber, ContentPrefix, Edition, Grade, GroupName, Key, MessageId, ShortKey, Time};
use serde::{Deserialize, Serialize};

use super::record::{Numbers, Record};
use crate::base::position::Seq;

/// Events that take effect together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Frame {
    /// From 1.
    pub(crate) n: u64,
    /// The last record before it, which orders frames among records.
    pub(crate) after: Seq,
    pub(crate) time: Time,
    pub(crate) events: Vec<Event>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(crate) enum Event {
    /// Lists a group, or with no listing withdraws it.
    Group { name: GroupName, listing: Option<Listing> },
    /// A tombstone. It has no `seq` if the article had not arrived.
    Remove {
        key: Key,
        reason: Removal,
        seq: Option<Seq>,
        numbers: Numbers,
        /// The lock that a cancel opened, or [`Event::ANY_LOCK`]. Without it, a cancel bars only the text in record `seq`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lock: Option<String>,
        /// Whatever the reason, it bars only the text in record `seq`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        text_only: bool,
    },
    /// Ends a removal by notice. An article that was held has been given a new record before this.
    Lift { key: Key },
    /// Puts an article into another edition. It has new numbers for those that it enters.
    Move { key: Key, edition: Edition, numbers: Numbers },
    /// A better source has offered an article.
    Grade { key: ShortKey, grade: Grade },
    /// Sets a value that the store only keeps; `null` forgets it.
    Fact { topic: String, name: String, value: serde_json::Value },
    /// These numbers may have been shown, though no record bears them.
    Spent { numbers: Numbers },
    /// Numbers up to these are left for articles that bring their own from another server.
    Reserved { numbers: Numbers },
    /// An article's record cannot be read. It is withheld until the same text comes again.
    Lost(Loss),
    /// Tombstones that hold until the next [`Lapse`](Self::Lapse). The numbers are the highest that they had.
    Expire { keys: Vec<ShortKey>, numbers: Numbers },
    /// What has expired may come again.
    Lapse,
    /// In any group, numbers up to this may have been shown: before a restore, or in a group that is forgotten.
    Floor {
        number: ArticleNumber,
        /// Names without articles that are no longer known.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        forget: Vec<GroupName>,
    },
}

impl Event {
    /// In place of a lock: the cancel bars every text under the id.
    pub(crate) const ANY_LOCK: &str = "*";

    /// Those that it is about.
    pub(crate) fn articles(&self) -> Vec<ShortKey> {
        match self {
            Self::Remove { key, .. } | Self::Move { key, .. } => vec![key.short()],
            Self::Grade { key, .. } | Self::Lost(Loss { key, .. }) => vec![*key],
            Self::Expire { keys, .. } => keys.clone(),
            _ => Vec::new(),
        }
    }
}

/// What is known of an article whose text is gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Loss {
    pub(crate) key: ShortKey,
    /// Only the index has it.
    pub(crate) id: Option<MessageId>,
    pub(crate) content: ContentPrefix,
    /// Each set of numbers, with the narrowest edition that had them. Raw's is first.
    pub(crate) entries: Vec<(Edition, Numbers)>,
}

/// How a group appears to newsreaders.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// Who may post.
    pub posting: Posting,
    /// One line, or nothing.
    pub description: String,
}

/// A group's status in `LIST ACTIVE`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Posting {
    /// `y`
    #[default]
    Open,
    /// `m`
    Moderated,
    /// `n`
    Closed,
}

impl Listing {
    const MAX_DESCRIPTION_CHARS: usize = 200;

    /// Makes text fit to be a description.
    pub fn clean_description(text: &str) -> String {
        text.trim().chars().take(Self::MAX_DESCRIPTION_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
    }

    /// Reads a line of `LIST NEWSGROUPS`, or of INN's `newsgroups` file.
    pub fn parse_description(line: &[u8]) -> Option<(GroupName, String)> {
        let (name, text) = line.split_at(line.iter().position(u8::is_ascii_whitespace).unwrap_or(line.len()));
        Some((GroupName::from_bytes(name)?, Self::clean_description(&String::from_utf8_lossy(text))))
    }
}

impl Posting {
    /// INN's other flags (`x`, `j` and aliases) all mean that a post would not appear there.
    pub fn from_flag(flag: &[u8]) -> Self {
        match flag {
            b"y" => Self::Open,
            b"m" => Self::Moderated,
            _ => Self::Closed,
        }
    }

    /// As `LIST ACTIVE` has it.
    pub fn flag(self) -> char {
        ['y', 'm', 'n'][self as usize]
    }
}

/// Why an article is no longer served.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Removal {
    /// By its author.
    Cancel,
    /// By its author, with a replacement.
    Supersede,
    /// By the operator.
    Takedown,
    /// By a chunk whom the operator trusts. This alone can be undone.
    Notice,
    /// By a NoCeM notice from an issuer whom the operator trusts.
    Nocem,
}

impl Removal {
    /// Whether a key opened a lock for it, which shows who wrote one text, but not who owns the id.
    pub(crate) fn is_by_author(self) -> bool {
        matches!(self, Self::Cancel | Self::Supersede)
    }
}

/// A record or, if it is gone, what is known to be lost with it.
pub(crate) type Replayed = std::result::Result<Record, Option<Loss>>;
