//! What the journal records.

use compeer_protocol::{
    ArticleNumber, ContentPrefix, Edition, Grade, GroupName, Key, MessageId, ShortKey, Source, Time,
    article::undeclared_text,
};
use serde::{Deserialize, Serialize};

use super::record::{Numbers, Record};
use crate::base::position::Seq;

/// Events that take effect together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Frame {
    /// The frame's number. The first is 1.
    pub(crate) n: u64,
    /// The last record before this frame, which orders frames among records.
    pub(crate) after: Seq,
    pub(crate) time: Time,
    pub(crate) events: Vec<Event>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(crate) enum Event {
    /// Lists a group, or with no listing withdraws it.
    Group { name: GroupName, listing: Option<Listing> },
    /// Removes an article, which leaves a tombstone. There is no `seq` if the article had not arrived.
    Remove {
        key: Key,
        reason: Removal,
        seq: Option<Seq>,
        numbers: Numbers,
        /// The lock that a cancel opened, or [`Event::ANY_LOCK`].
        /// Without it, a cancel bars only the text in record `seq`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        lock: Option<String>,
        /// If set, the removal bars only the text in record `seq`, whatever its reason.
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
    /// These articles are refused until the next [`Lapse`](Self::Lapse).
    /// `numbers` has their highest number in each group.
    Expire { keys: Vec<ShortKey>, numbers: Numbers },
    /// These articles or outlines are given up, since other members keep them. Each gets its numbers back if it returns.
    Shed {
        articles: Vec<ShedArticle>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        outlines: bool,
    },
    /// A source has given these copies too, which were held already. Each is named by its own key.
    Gave { source: Source, copies: Vec<ShortKey> },
    /// These articles are taken back with all their copies. Each gets its numbers back if it comes again.
    Undo { articles: Vec<ShedArticle> },
    /// A copy that is not served is taken back.
    Retract { key: ShortKey, content: ContentPrefix },
    /// Articles that have expired may be stored again.
    Lapse,
    /// In any group, numbers up to this may have been shown: before a restore, or in a group that is forgotten.
    Floor {
        number: ArticleNumber,
        /// Group names that have no articles, and are forgotten from now on.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        forget: Vec<GroupName>,
    },
}

impl Event {
    /// This stands in place of a lock when a cancel bars every text under the id.
    pub(crate) const ANY_LOCK: &str = "*";

    /// The articles that the event is about. Each of them gets a mark in the log.
    pub(crate) fn articles(&self) -> Vec<ShortKey> {
        match self {
            Self::Remove { key, .. } | Self::Move { key, .. } => vec![key.short()],
            Self::Grade { key, .. } | Self::Retract { key, .. } | Self::Lost(Loss { key, .. }) => vec![*key],
            Self::Expire { keys, .. } => keys.clone(),
            Self::Shed { articles, .. } | Self::Undo { articles } => {
                articles.iter().map(|article| article.key).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// What is remembered of an article that has been shed or taken back.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ShedArticle {
    pub(crate) key: ShortKey,
    /// Each set of numbers, with the narrowest edition that had them. Raw's is first.
    pub(crate) entries: Vec<(Edition, Numbers)>,
}

/// What is known of an article whose text is gone.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Loss {
    pub(crate) key: ShortKey,
    /// The Message-ID is known only if the index still had the article: a pack's table does not keep it.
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
    /// A description of one line, which may be empty.
    pub description: String,
}

/// A group's status in `LIST ACTIVE`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Posting {
    /// Anybody may post. The flag is `y`.
    #[default]
    Open,
    /// Posts go to a moderator. The flag is `m`.
    Moderated,
    /// Nobody may post. The flag is `n`.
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
        let name = GroupName::from_bytes(name)?;
        let description = Self::clean_description(&undeclared_text(text, &name));
        Some((name, description))
    }
}

impl Posting {
    /// Reads a flag of `LIST ACTIVE`.
    /// INN's other flags (`x`, `j` and aliases) count as closed, since a post would not appear in the group.
    pub fn from_flag(flag: &[u8]) -> Self {
        match flag {
            b"y" => Self::Open,
            b"m" => Self::Moderated,
            _ => Self::Closed,
        }
    }

    /// The flag that `LIST ACTIVE` shows.
    pub fn flag(self) -> char {
        match self {
            Self::Open => 'y',
            Self::Moderated => 'm',
            Self::Closed => 'n',
        }
    }
}

/// Why an article is no longer served.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Removal {
    /// Its author cancelled the article.
    Cancel,
    /// Its author replaced the article with another.
    Supersede,
    /// The operator took the article down.
    Takedown,
    /// A member or a NoCeM issuer whom the operator trusts sent a notice against the article. Only this kind of removal can be undone.
    Notice,
    /// The first release obeyed a NoCeM notice against the article.
    Nocem,
}

impl Removal {
    /// Whether the removal came from a key that opened a lock. That shows who wrote one text, but not who owns the id.
    pub(crate) fn is_by_author(self) -> bool {
        matches!(self, Self::Cancel | Self::Supersede)
    }
}

/// A record or, if it is gone, what is known to be lost with it.
pub(crate) type Replayed = std::result::Result<Record, Option<Loss>>;
