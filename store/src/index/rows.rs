//! The index's keys and values. Changing any of them needs a new [`VERSION`], which rebuilds the index.

use compeer_protocol::{
    ArticleNumber, ContentPrefix, Day, Edition, Editions, Grade, ShortKey, Time,
    article::Overview,
    pyramid::{Period, Sum},
};
use serde::{Deserialize, Serialize};

use super::{bar_id::BarId, groups::GroupId};
use crate::base::{
    error::{Error, Result},
    position::{Mark, Seq},
};

pub(super) const VERSION: u32 = 2;
/// An overview is repeated under each of an article's numbers, for quick scans, up to this many.
pub(super) const MAX_REPEATS: usize = 8;

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(value, Vec::with_capacity(64)).expect("postcard can write any value whose length is known")
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::Index(error.to_string()))
}

/// The keys, each with the type of its value.
pub(crate) mod key {
    use super::*;

    /// [`Progress`](super::super::articles::Progress)
    pub(crate) const PROGRESS: &[u8] = b"P";
    pub(crate) const ARTICLE: &[u8] = b"K";

    /// [`GroupState`](super::super::groups::GroupState)
    pub(crate) fn group(id: GroupId) -> Vec<u8> {
        [b"G", &id.0.to_be_bytes()[..]].concat()
    }

    /// [`Known`]
    pub(crate) fn article(key: ShortKey) -> Vec<u8> {
        [ARTICLE, &key.as_bytes()[..]].concat()
    }

    /// The [`Key`](compeer_protocol::Key) and any [`Seq`] of an article that only a notice has removed.
    pub(crate) fn withheld(key: ShortKey) -> Vec<u8> {
        [b"H", &key.as_bytes()[..]].concat()
    }

    /// [`Bar`](super::super::bars::Bar)
    pub(crate) fn bar(id: BarId) -> Vec<u8> {
        [b"B", &id.0[..]].concat()
    }

    /// The [`ShortKey`] and [`Day`] of the article that a cancel took out at that mark.
    pub(crate) fn cancellation(mark: Mark) -> Vec<u8> {
        [b"X", &mark.seq.0.to_be_bytes()[..], &mark.step.to_be_bytes()].concat()
    }

    /// An empty row, which says that the article's served text has been cancelled, and another copy may take its place.
    pub(crate) fn vacancy(key: ShortKey) -> Vec<u8> {
        [b"U", &key.as_bytes()[..]].concat()
    }

    pub(crate) fn short_key_ending(key: &[u8]) -> ShortKey {
        key.last_chunk().copied().unwrap_or_default().into()
    }

    /// The [`ContentPrefix`] of a record of an article that has had more than one.
    pub(crate) fn copy(key: ShortKey, seq: Seq) -> Vec<u8> {
        [b"V", &key.as_bytes()[..], &seq.0.to_be_bytes()].concat()
    }

    /// [`Loss`](crate::archive::event::Loss)
    pub(crate) fn loss(key: ShortKey) -> Vec<u8> {
        [b"L", &key.as_bytes()[..]].concat()
    }

    /// An empty row, which says that the record has expired and is still to be erased.
    pub(crate) fn litter(seq: Seq) -> Vec<u8> {
        [b"E", &seq.0.to_be_bytes()[..]].concat()
    }

    pub(crate) fn seq_ending(key: &[u8]) -> Seq {
        Seq(key.last_chunk().copied().map_or(0, u64::from_be_bytes))
    }

    /// The [`ShortKey`] of the article that came or changed at that mark.
    pub(crate) fn mark(mark: Mark) -> Vec<u8> {
        [b"S", &mark.seq.0.to_be_bytes()[..], &mark.step.to_be_bytes()].concat()
    }

    pub(crate) fn mark_in(key: &[u8]) -> Option<Mark> {
        Some(Mark { seq: Seq(u64::from_be_bytes(*key.get(1..)?.first_chunk()?)), step: word(key, 9)? })
    }

    /// The first [`Mark`] of that second. Later rows have later marks, whatever the clock did.
    pub(crate) fn arrival(time: Time) -> Vec<u8> {
        [b"A", &time.0.max(0).to_be_bytes()[..]].concat()
    }

    /// [`Numbered`]
    pub(crate) fn number(group: GroupId, number: ArticleNumber) -> Vec<u8> {
        [b"N", &group.0.to_be_bytes()[..], &number.0.to_be_bytes()].concat()
    }

    /// The [`Card`] of an article in too many groups to repeat it.
    pub(crate) fn card(seq: Seq, editions: Editions) -> Vec<u8> {
        [b"W", &seq.0.to_be_bytes()[..], &encode(&editions)].concat()
    }

    /// The article's [`Edition`].
    pub(crate) fn item(group: GroupId, day_code: u32, key: ShortKey) -> Vec<u8> {
        [b"I", &group.0.to_be_bytes()[..], &day_code.to_be_bytes(), key.as_bytes()].concat()
    }

    /// [`Sums`] over one group, or with `None` over all.
    pub(crate) fn cell(level: usize, period_code: u32, group: Option<GroupId>) -> Vec<u8> {
        let period = period_code.to_be_bytes();
        match group {
            Some(group) => [b"C", &[level as u8][..], &period, &group.0.to_be_bytes()].concat(),
            None => [b"T", &[level as u8][..], &period].concat(),
        }
    }

    /// A fact's value, as JSON.
    pub(crate) fn fact(topic: &str, name: &[u8]) -> Vec<u8> {
        [b"F", topic.as_bytes(), b"\0", name].concat()
    }

    fn word(key: &[u8], at: usize) -> Option<u32> {
        key.get(at..)?.first_chunk().copied().map(u32::from_be_bytes)
    }

    pub(crate) fn group_in(key: &[u8]) -> GroupId {
        GroupId(word(key, 1).unwrap_or_default())
    }

    pub(crate) fn number_in(key: &[u8]) -> ArticleNumber {
        ArticleNumber(word(key, 5).unwrap_or_default())
    }

    pub(crate) fn cell_in(key: &[u8]) -> Option<(Period, Option<GroupId>)> {
        Some((Period::from_code(word(key, 2)?)?, word(key, 6).map(GroupId)))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Known {
    Held(Held),
    /// No text is taken under the article's id.
    Removed,
    /// The article expired when retention had been widened this many times. The next widening lets it come again.
    Expired(u32),
    /// One text was withdrawn by its author, or pruned, and is barred. Another may come.
    Cancelled,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Held {
    pub(crate) seq: Seq,
    pub(crate) content: ContentPrefix,
    pub(crate) day: Day,
    pub(crate) edition: Edition,
    /// The grade of the best source that has offered the article.
    pub(crate) grade: Grade,
    pub(crate) live: bool,
    pub(crate) bytes: u32,
    /// The groups that the article counts in. A control message is numbered in another group.
    pub(crate) groups: Vec<GroupId>,
    /// There is one entry for each time that the article entered editions.
    pub(crate) entries: Vec<Entry>,
    /// The article's `Cancel-Lock`s, so that a cancel is checked without reading the archive.
    pub(crate) locks: Vec<BarId>,
    /// If the article is a cancel or `Supersedes` that is obeyed, these are the bars that it keeps up.
    pub(crate) requested_bars: Vec<BarId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) mark: Mark,
    pub(crate) editions: Editions,
    pub(crate) numbers: Vec<(GroupId, ArticleNumber)>,
}

impl Held {
    /// When the article first came. Its first entry is in Raw, which it never leaves.
    pub(crate) fn arrival(&self) -> Mark {
        self.entries[0].mark
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = GroupId> {
        self.groups.iter().copied()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Numbered<'a> {
    pub(crate) seq: Seq,
    pub(crate) day: Day,
    pub(crate) editions: Editions,
    /// An encoded [`Card`]; empty if it has a row of its own.
    pub(crate) card: &'a [u8],
}

/// What a newsreader lists.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Card<'a> {
    pub(crate) numbers: Vec<(GroupId, ArticleNumber)>,
    #[serde(borrow)]
    pub(crate) overview: Overview<'a>,
}

/// A cell's sums, by the narrowest edition of the articles.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sums([Option<Sum>; 3]);

impl Sums {
    pub(super) fn add(&mut self, edition: Edition, mut sum: Sum) {
        let slot = &mut self.0[edition as usize];
        sum += slot.unwrap_or_default();
        *slot = Some(sum).filter(|sum| *sum != Sum::default());
    }

    pub(super) fn add_all(&mut self, other: Self) {
        Edition::ALL.into_iter().zip(other.0).for_each(|(edition, sum)| self.add(edition, sum.unwrap_or_default()));
    }

    pub(crate) fn within(self, edition: Edition) -> Sum {
        self.0.into_iter().take(edition as usize + 1).flatten().sum()
    }
}
