//! The values in curation's tables.

use compeer_protocol::{Day, Grade, ShortKey};
use serde::{Deserialize, Serialize};

use super::{
    author::Id,
    fingerprint::Fingerprint,
    rules::Exclusion,
    table::{KeyBytes, KeyPart},
};

/// Curation's own number for an article, which is shorter than its key. Articles are numbered as they are first named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct ArticleId(pub(super) u64);

/// The number of one combination of author, address and site.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct PosterId(pub(super) u64);

impl KeyPart for ArticleId {
    fn write(self, bytes: &mut KeyBytes) {
        self.0.to_be_bytes().write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        KeyPart::take(bytes).map(|own| Self(u64::from_be_bytes(own)))
    }
}

impl KeyPart for PosterId {
    fn write(self, bytes: &mut KeyBytes) {
        self.0.to_be_bytes().write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        KeyPart::take(bytes).map(|own| Self(u64::from_be_bytes(own)))
    }
}

impl KeyPart for Id {
    fn write(self, bytes: &mut KeyBytes) {
        self.0.write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        KeyPart::take(bytes).map(Self)
    }
}

/// Whether an article is being added to a count or a list, or taken out of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    In,
    Out,
}

impl Step {
    pub(super) fn apply_to(self, count: &mut u32) -> Counted {
        let old = *count;
        *count = if self == Self::In { old.saturating_add(1) } else { old.saturating_sub(1) };
        Counted { higher: old.max(*count) }
    }

    /// The value with which an item is put on a plain list, or taken off it.
    pub(super) fn listing(self) -> Option<()> {
        (self == Self::In).then_some(())
    }
}

/// A step that a count has taken, up or down.
#[derive(Clone, Copy)]
pub(super) struct Counted {
    higher: u32,
}

impl Counted {
    /// Whether the count has just reached `threshold`, or has just fallen below it.
    pub(super) fn crosses(self, threshold: u32) -> bool {
        self.higher == threshold
    }
}

/// An article, or the place of one that has replies but is not here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) key: ShortKey,
    pub(super) post: Option<KeptPost>,
    pub(super) quality: Quality,
    pub(super) replies: u32,
    /// How many of the replies are linked to this article.
    pub(super) linked_replies: u32,
    /// Whether this article is linked to its parent, which it is if both are clean and their authors differ.
    pub(super) is_linked: bool,
}

impl Node {
    /// Whether the article answers, or is answered by, somebody else.
    pub(super) fn is_in_conversation(&self) -> bool {
        self.is_linked || self.linked_replies > 0
    }
}

/// A `Post` as it is stored, with short numbers in place of its poster and its parent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct KeptPost {
    pub(super) poster: PosterId,
    pub(super) day: Day,
    pub(super) parent: Option<ArticleId>,
    pub(super) grade: Grade,
    pub(super) exclusion: Option<Exclusion>,
    pub(super) fingerprints: Vec<Fingerprint>,
}

/// One combination of author, address and site.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Poster {
    /// The author, the address and the site, in that order. Verdicts name these.
    pub(super) subjects: [Id; 3],
    /// How many articles in the graph are by this poster. The poster's rows are deleted with the last.
    pub(super) posts: u32,
}

/// The month of an article's own date, as a count of months since the year 0.
pub(super) type Month = u32;

impl KeptPost {
    pub(super) fn month(&self) -> Month {
        // A day's code is `year << 9 | month << 5 | day`.
        let year = self.day.code() >> 9;
        let month = (self.day.code() >> 5) & 15;
        year * 12 + month
    }
}

/// What speaks against an article, if anything. Only a clean article counts as evidence about its author, so a flood
/// can neither raise nor ruin anybody's standing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Quality {
    Excluded,
    Flood,
    Repeated,
    FromBadSource,
    Clean,
}

/// How near an author is to the regulars, in the graph of who answers whom.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Rank {
    #[default]
    Non,
    /// The author is New by conversing with a [`OneHop`](Self::OneHop) author. Conversing with this one makes nobody New.
    TwoHops,
    /// The author is New by conversing with an Old author, or by the operator's vouch.
    OneHop,
    Old,
}

/// An author's rank, and the counts that decide it. Only clean articles are counted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Author {
    pub(super) rank: Rank,
    pub(super) posts: u32,
    /// How many of the author's posts answer, or are answered by, someone else.
    pub(super) conversing: u32,
    /// On how many different days the author has posts that are in conversation.
    pub(super) days: u32,
    /// How many other authors this one has answered.
    pub(super) has_answered: u32,
    /// How many other authors have answered this one.
    pub(super) answered_by: u32,
    /// How many other authors this one has answered or been answered by, for each [`Rank`].
    pub(super) partners: [u32; 4],
}

/// How often an author has answered one partner, and been answered by them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Exchange {
    pub(super) given: u32,
    pub(super) received: u32,
}

/// How many articles have one body or link.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Uses {
    pub(super) count: u32,
    /// A fingerprint that has had only one use keeps it here, and needs no other rows. Nearly every body is like that.
    pub(super) only: Option<ArticleId>,
}

/// What a verdict does to editions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Effect {
    Admits,
    Excludes,
}

/// The verdicts on one subject by which its articles were last judged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Applied {
    pub(super) own: Option<Effect>,
    pub(super) trusted: Option<Effect>,
    /// This is set while the articles are being judged again, so that work which is interrupted is done anew.
    pub(super) is_unfinished: bool,
}
