//! Search queries. `syntax.rs` reads them from text.

use std::{ops::RangeInclusive, slice};

use compeer_protocol::{AuthorId, GroupName, InvalidValue, ShortKey, Wildmat, pyramid::Period};

pub(super) const MAX_BYTES: usize = 1000;
pub(super) const MAX_WORDS: usize = 64;
pub(super) const MAX_DEPTH: usize = 32;

/// Conditions on articles. The default has none.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Query {
    /// An article must meet at least one condition of each list.
    pub(super) wanted: Vec<Vec<Condition>>,
    /// An article must meet none of these conditions.
    pub(super) unwanted: Vec<Condition>,
}

/// Identifies a thread for the moment. It changes if an earlier article of the thread arrives.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadId(pub(super) u64);

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Condition {
    /// These words in a row.
    Words(Zone, Vec<String>),
    /// Any word that starts so.
    Prefix(Zone, String),
    /// These words in a row, and then a word that starts so.
    OpenPhrase(Zone, Vec<String>, String),
    /// The article with this key if it is in view, and otherwise the words of its id.
    IdOrWords(ShortKey, Vec<String>),
    /// The body may have these letters anywhere, as far as the index can tell.
    MayContain(Letters),
    /// The wildmat is in lower case, and is matched against names in lower case.
    Groups(Wildmat),
    Group(GroupName),
    /// A range of days, by their codes.
    Days(RangeInclusive<u32>),
    /// The article reached this node within a range of days, by their codes.
    Arrived(RangeInclusive<u32>),
    Author(AuthorId),
    Thread(ThreadId),
    /// A query in brackets, or one that is a choice among others.
    Nested(Query),
}

/// A run of ASCII letters and digits, in lower case.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Letters {
    pub(super) text: String,
    pub(super) starts_a_word: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Zone {
    /// The subject or the body.
    Text,
    Subject,
    From,
}

/// Why a text is no query.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
#[non_exhaustive]
pub enum BadQuery {
    #[error("there is nothing to look for: give a word, such as lambda, or a condition, such as group:comp.*")]
    Empty,
    #[error("the query only leaves things out: add a word or a condition without -")]
    OnlyUnwanted,
    #[error("a query may have up to {MAX_WORDS} words, in {MAX_BYTES} bytes")]
    TooLong,
    #[error("a quotation mark is not closed: write a phrase \"like this\"")]
    OpenQuote,
    #[error("| needs a choice on each side, as in cat|dog")]
    LoneBar,
    #[error("a choice after | cannot have -: to leave out both, write -cat|dog")]
    UnwantedChoice,
    #[error("{0}: needs a value right after the colon, as in from:ansa, group:comp.* or since:1993-04")]
    NoValue(String),
    #[error(
        "there is no field \"{0}:\": use from:, subject:, group:, since:, until:, date: or arrived:, or put the text in quotes"
    )]
    UnknownField(String),
    #[error("the dates in {0} are the wrong way round")]
    Backwards(String),
    #[error(transparent)]
    Value(#[from] InvalidValue),
    #[error("{0} lacks a word or a condition beside it: write cat {0} dog, or put the word in lower case")]
    LoneOperator(&'static str),
    #[error("brackets and NOT may be nested up to {MAX_DEPTH} deep")]
    TooDeep,
}

impl Query {
    /// Limits the query to articles that are filed in that group.
    pub fn in_group(self, group: GroupName) -> Self {
        self.and(Condition::Group(group))
    }

    /// Limits the query to articles that were written in that period.
    pub fn during(self, period: Period) -> Self {
        if period == Period::ALL { self } else { self.and(Condition::Days(period.codes())) }
    }

    /// Limits the query to articles by that author.
    pub fn by(self, author: AuthorId) -> Self {
        self.and(Condition::Author(author))
    }

    /// Leaves out the articles by that author.
    pub fn not_by(self, author: AuthorId) -> Self {
        self.without(Condition::Author(author))
    }

    /// Leaves out the articles of that thread.
    pub fn outside_thread(self, thread: ThreadId) -> Self {
        self.without(Condition::Thread(thread))
    }

    pub(super) fn and(mut self, condition: Condition) -> Self {
        self.wanted.push(vec![condition]);
        self
    }

    pub(super) fn without(mut self, condition: Condition) -> Self {
        self.unwanted.push(condition);
        self
    }

    /// The conditions that an article may be found for, at any depth.
    fn wanted_conditions(&self) -> Vec<&Condition> {
        let mut conditions = Vec::new();
        for condition in self.wanted.iter().flatten() {
            match condition {
                Condition::Nested(inner) => conditions.extend(inner.wanted_conditions()),
                _ => conditions.push(condition),
            }
        }
        conditions
    }

    /// The words and phrases that are looked for in the subject or the body.
    pub(super) fn phrases(&self) -> impl Iterator<Item = &[String]> {
        self.wanted_conditions().into_iter().filter_map(|condition| match condition {
            Condition::Words(Zone::Text, words)
            | Condition::OpenPhrase(Zone::Text, words, _)
            | Condition::IdOrWords(_, words) => Some(&words[..]),
            _ => None,
        })
    }

    /// The starts of words that are looked for in the subject or the body, each as a phrase of one word.
    pub(super) fn prefixes(&self) -> impl Iterator<Item = &[String]> {
        self.wanted_conditions().into_iter().filter_map(|condition| match condition {
            Condition::Prefix(Zone::Text, prefix) => Some(slice::from_ref(prefix)),
            _ => None,
        })
    }
}
