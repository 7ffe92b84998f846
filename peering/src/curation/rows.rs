//! The values in curation's tables.

use std::collections::BTreeSet;

use compeer_protocol::{Day, Grade, GroupName, Time, keeping::Year};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    author::Id,
    fingerprint::{Fingerprint, TextHashStart},
    rules::Exclusion,
    tags::Tag,
};
use crate::base::settings::curation::Policy;

/// Curation's own number for an article, which is shorter than its key. Articles are numbered as they are first named.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct ArticleId(pub(super) u64);

/// Curation's own number for an author, which is shorter than the author's [`Id`]. No number is used twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct AuthorNumber(pub(super) u64);

/// One combination of author, address and site. Each author's combinations are counted from zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct PosterId {
    pub(super) ordinal: u32,
    pub(super) author: AuthorNumber,
}

/// By how much a reply's [`ArticleId`] is above its parent's. That is mostly a small number.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Distance(i64);

impl Distance {
    pub(super) fn between(parent: ArticleId, reply: ArticleId) -> Self {
        Self(reply.0.wrapping_sub(parent.0).cast_signed())
    }

    pub(super) fn back_from(self, reply: ArticleId) -> ArticleId {
        ArticleId(reply.0.wrapping_sub(self.0.cast_unsigned()))
    }
}

/// Curation's own number for a group, which is shorter than its [`GroupHash`]. No number is used twice.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct GroupId(pub(super) u64);

/// A short hash of a group's name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct GroupHash(pub(super) [u8; 6]);

impl GroupHash {
    pub(super) fn of(name: &GroupName) -> Self {
        Self(xxh3_64(name.as_str().as_bytes()).to_le_bytes().as_chunks().0[0])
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
///
/// The fields in which neighbours seldom differ come first, here and in [`KeptPost`], so that they compress well.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) replies: u32,
    /// How many of the replies are linked to this article.
    pub(super) linked_replies: u32,
    /// Whether this article is linked to its parent, which it is if both are clean and their authors differ.
    pub(super) is_linked: bool,
    /// Whether this article is clean, or would be if repeats were counted only within its month.
    pub(super) may_teach: bool,
    /// Whether this article teaches its groups' words. It does if it and its parent may teach, and their authors differ.
    pub(super) teaches: bool,
    /// Whether this article's author, address or site is banned. Reviews then use its words to recognise similar articles.
    pub(super) is_banned: bool,
    /// Whether this article has a [`Trial`].
    pub(super) is_on_trial: bool,
    pub(super) quality: Quality,
    pub(super) post: Option<KeptPost>,
    pub(super) tag: Tag,
}

/// What the words of an unknown author's article have shown.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Trial {
    pub(super) tag: Tag,
    pub(super) wording: Wording,
    /// The sample by which the words were judged. With the same sample they need not be read again.
    pub(super) judged_by: SampleHash,
}

/// A hash of the articles from which a vocabulary was learnt. The default value means that no vocabulary was used.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SampleHash(pub(super) [u8; 8]);

/// How the words of an unknown author's article compare with those of its first group.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Wording {
    /// Nothing follows from the words, or they have not been looked at.
    #[default]
    Ordinary,
    Familiar,
    Foreign,
    LikeBanned,
}

/// How an article has come to this node.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Coming {
    History,
    News {
        epoch_day: u32,
    },
    /// One of this node's accounts has posted it.
    Posted {
        epoch_day: u32,
    },
}

impl Coming {
    /// The number of days from the start of 1970 to the arrival of news.
    pub(super) fn epoch_day(self) -> Option<u32> {
        match self {
            Self::History => None,
            Self::News { epoch_day } | Self::Posted { epoch_day } => Some(epoch_day),
        }
    }
}

impl Node {
    /// Whether the article answers, or is answered by, somebody else.
    pub(super) fn is_in_conversation(&self) -> bool {
        self.is_linked || self.linked_replies > 0
    }
}

/// A `Post` as it is stored, with short numbers in place of its author, its poster and its parent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct KeptPost {
    pub(super) grade: Grade,
    pub(super) exclusion: Option<Exclusion>,
    pub(super) coming: Coming,
    pub(super) day: Day,
    /// The fingerprints that another article has had too.
    pub(super) fingerprints: Vec<Fingerprint>,
    /// This and the author make up the [`poster`](Self::poster).
    pub(super) poster_ordinal: u32,
    pub(super) groups: Vec<GroupId>,
    pub(super) author: AuthorNumber,
    pub(super) parent: Option<Distance>,
    /// Nearly every fingerprint is an article's alone. All that is kept of it here is where to find its [`Uses`] again.
    pub(super) unrepeated: Vec<TextHashStart>,
}

/// All that a new article needs to know of its poster.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct PosterCount {
    pub(super) id: PosterId,
    /// How many articles in the graph are by this poster. The poster's rows are deleted with the last.
    pub(super) posts: u32,
}

/// News that is dated this long before its arrival counts on its own day.
pub(super) const BACKFILL_FROM_DAYS: i64 = 30;

/// The month of an article's own date, as a count of months since the year 0.
pub(super) type Month = u32;

impl KeptPost {
    pub(super) fn poster(&self) -> PosterId {
        PosterId { author: self.author, ordinal: self.poster_ordinal }
    }

    pub(super) fn month(&self) -> Month {
        // A day's code is `year << 9 | month << 5 | day`.
        let year = self.day.code() >> 9;
        let month = (self.day.code() >> 5) & 15;
        year * 12 + month
    }

    /// A copy that is cheap to make.
    pub(super) fn without_fingerprints(&self) -> Self {
        Self { fingerprints: Vec::new(), unrepeated: Vec::new(), groups: self.groups.clone(), ..*self }
    }

    pub(super) fn year(&self) -> Year {
        Year::of(self.day)
    }

    /// The day on which the article counts as conversation. For news that is the day of arrival, which nobody can forge.
    pub(super) fn counted_day(&self) -> Day {
        let Some(epoch_day) = self.coming.epoch_day() else { return self.day };
        let arrived = Time(i64::from(epoch_day) * Time::DAY_S);
        // A peer may send its whole spool in one night.
        if self.day < arrived.plus(-BACKFILL_FROM_DAYS * Time::DAY_S).day() { self.day } else { arrived.day() }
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

/// An author's rank, and the counts that decide it. Only clean articles count towards the rank.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Author {
    /// This is `None` once the author has no mentions left.
    pub(super) id: Option<Id>,
    /// How many posters and testimonies name the author. With none left the author is forgotten, and gets a new number
    /// on returning.
    pub(super) mentions: u32,
    /// The ordinal that the author's next new poster gets.
    pub(super) next_poster: u32,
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
    /// How many answers this author has given to, or got on, what this node's accounts have posted.
    pub(super) local_answers: u32,
    /// How many testimonies give the author each [`Rank`].
    pub(super) heard: [u32; 4],
}

impl Author {
    /// The rank that follows from the author's conversations alone.
    pub(super) fn rank_by_conversation(&self, policy: &Policy) -> Rank {
        let correspondents = self.has_answered.min(self.answered_by);
        if correspondents >= policy.old_correspondents && self.days >= policy.old_days {
            return Rank::Old;
        }
        // Regulars scold spammers, so an author who never answers must be answered more to count as conversing.
        let one_post_in = if self.has_answered > 0 { 4 } else { 2 };
        let converses = u64::from(self.conversing) * one_post_in >= u64::from(self.posts);
        let converses_with = |rank: Rank| converses && self.partners[rank as usize] > 0;
        if converses_with(Rank::Old) {
            Rank::OneHop
        } else if converses_with(Rank::OneHop) {
            Rank::TwoHops
        } else {
            Rank::Non
        }
    }

    pub(super) fn rank_by_testimony(&self) -> Rank {
        let mut best_first = [Rank::Old, Rank::OneHop, Rank::TwoHops].into_iter();
        best_first.find(|&rank| self.heard[rank as usize] > 0).unwrap_or_default()
    }
}

/// An author's place in one group.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Seat {
    /// The author's conversing posts here that came as history, and the testimonies that know the author here.
    pub(super) past: u32,
    /// The author's posts here that came as news.
    pub(super) news: u32,
    /// In how many different weeks conversing posts have arrived here as news.
    pub(super) weeks: u32,
    pub(super) is_established: bool,
}

impl Seat {
    /// Whether the author needs roots here, if the group has enough established authors to ask for them.
    pub(super) fn is_newcomer(&self) -> bool {
        self.news > 0 && self.past == 0 && !self.is_established
    }
}

/// A summary of one author's seats, so that a new post need not go through each of them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Seating {
    /// The footing that the author had when the seats were last checked.
    pub(super) footing: Footing,
    /// The groups in which the author [is a newcomer](Seat::is_newcomer).
    pub(super) new_in: BTreeSet<GroupId>,
    /// The groups in which the author has a rank, but none that traces back to the group's established authors.
    pub(super) rootless_in: BTreeSet<GroupId>,
}

/// The facts about an author that decide, with a seat's own counts, whether that seat is established.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Footing {
    pub(super) is_old: bool,
    pub(super) is_vouched_for: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Group {
    /// This is `None` once the group has no mentions left.
    pub(super) name: Option<GroupName>,
    /// How many posts and testimonies name the group. With none left the group is forgotten, and gets a new number on
    /// returning.
    pub(super) mentions: u32,
    pub(super) posts: u32,
    /// How many authors have news here.
    pub(super) seated: u32,
    pub(super) established: u32,
    /// Whether a review has judged any post here by its words. If so, the group is reviewed however small it becomes,
    /// since such a judgement may have to be taken back.
    pub(super) has_wordings: bool,
}

/// What one server or member has shown of an author in one group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Testimony {
    pub(super) author: Id,
    pub(super) rank: Rank,
    pub(super) group: GroupName,
    /// The source, as `compeer source list` names it.
    pub(super) witness: String,
}

/// How often an author has answered one partner, and been answered by them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Exchange {
    pub(super) given: u32,
    pub(super) received: u32,
}

/// How many articles have one body or link. The more uses there are, the more rows are kept about them.
/// A text that has lost uses keeps its form until it has none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(into = "u64", from = "u64")]
pub(super) enum Uses {
    #[default]
    Unused,
    /// There has been only this use, which needs no other row. Nearly every body is like that.
    Only(ArticleId),
    /// This many uses are listed. They have been too few for any limit.
    Listed(u32),
    /// This many uses are listed, and counted by month and author.
    Counted(u32),
}

/// The form is stored in the two lowest bits of the number, which saves a byte for each body.
impl From<Uses> for u64 {
    fn from(uses: Uses) -> Self {
        match uses {
            Uses::Unused => 0,
            Uses::Only(article) => article.0 << 2 | 1,
            Uses::Listed(count) => u64::from(count) << 2 | 2,
            Uses::Counted(count) => u64::from(count) << 2 | 3,
        }
    }
}

impl From<u64> for Uses {
    fn from(stored: u64) -> Self {
        let number = stored >> 2;
        match stored & 3 {
            0 => Self::Unused,
            1 => Self::Only(ArticleId(number)),
            2 => Self::Listed(number as u32),
            _ => Self::Counted(number as u32),
        }
    }
}

impl Uses {
    pub(super) fn count(self) -> u32 {
        match self {
            Self::Unused => 0,
            Self::Only(_) => 1,
            Self::Listed(count) | Self::Counted(count) => count,
        }
    }

    pub(super) fn are_counted(self) -> bool {
        matches!(self, Self::Counted(_))
    }
}

/// What a verdict does to editions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Effect {
    Admits,
    Excludes,
    /// The verdict excludes the articles, and reviews use their words to recognise similar ones.
    Bans,
    /// The verdict keeps some articles out of Cur. The hash stands for its groups and its last day.
    Hides(Id),
}

/// The verdicts on one subject by which its articles were last judged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Applied {
    pub(super) own: Option<Effect>,
    pub(super) trusted: Option<Effect>,
    /// This is set while the articles are being judged again, so that work which is interrupted is done anew.
    pub(super) is_unfinished: bool,
}
