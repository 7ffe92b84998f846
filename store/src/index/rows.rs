//! The values in the index's tables.

use std::ops::Range;

use compeer_protocol::{
    ArticleNumber, ContentPrefix, Day, Edition, Editions, Grade, ShortKey, Time,
    article::Overview,
    pyramid::{Item, Sum, Tally},
};
use serde::{Deserialize, Serialize};

use super::{bar_id::BarId, cell_rows::CellRow, groups::GroupId, kv::values::decode};
use crate::{
    archive::{event::Removal, record::OUTLINE_CONTENT},
    base::position::{Mark, Seq},
};

/// How much of the archive the index has taken in.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub(super) version: u32,
    /// A random number that is drawn anew at each rebuild, which voids whatever was concluded from the old index.
    pub(crate) epoch: u64,
    /// The last record that has been indexed.
    pub(crate) seq: Seq,
    /// How many changes to articles have been indexed since that record.
    pub(crate) step: u32,
    /// The last frame of the journal that has been indexed.
    pub(crate) frame: u64,
    pub(crate) totals: Totals,
    /// The top of the pyramid, over all groups.
    pub(crate) sum: CellRow<Sum>,
    /// In every group, new numbers are above this.
    pub(crate) floor: ArticleNumber,
    /// How often retention has been widened, which lets expired articles come again.
    pub(super) lapses: u32,
    /// How many ids of groups have been given out. A forgotten name leaves no row, and its id must not be used again.
    pub(super) group_places: u32,
    /// How many names of groups have been forgotten. A rebuild meets each again, and needs an id for it.
    pub(crate) forgotten_names: u32,
    /// The latest time at which an article came, moved or went. Nothing is recorded as earlier.
    pub(crate) latest: Option<Time>,
    /// Goes up whenever an article that was refused may be wanted again. What the ledger knows of peers is then void.
    pub(crate) forgettings: u64,
    /// How many outlines there are. They count in no total, and not in the pyramid.
    pub(crate) outlines: u64,
    /// How often an outline has been given up. Each time leaves a note of its numbers for good.
    pub(crate) dropped_outlines: u64,
    /// Whether any article or outline has ever been shed.
    pub(crate) has_shed: bool,
}

impl Progress {
    /// The time to record, when the clock says `now`.
    pub(crate) fn stamp(&self, now: Time) -> Time {
        self.latest.map_or(now, |latest| latest.max(now))
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { seq: self.seq, step: self.step }
    }
}

/// What a store holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// The number of articles, by the narrowest edition that holds them.
    pub(super) articles: [u64; 3],
    /// The size of the articles' text, before compression.
    pub bytes: u64,
    /// How many copies are kept because they differ from the one that is served.
    pub variants: u64,
    /// How many articles are withheld until a sound copy comes.
    pub damaged: u64,
}

impl Totals {
    /// How many articles an edition serves.
    pub fn articles(&self, edition: Edition) -> u64 {
        self.articles[..=edition as usize].iter().sum()
    }
}

/// What the index has under an article's key.
#[derive(Debug)]
pub(crate) enum Known {
    Held(Held),
    /// No text is taken under the article's id.
    Removed,
    /// The article has expired. The next widening of retention lets it come again.
    Expired,
    /// One text was withdrawn by its author, or pruned, and is barred. Another may come.
    Cancelled,
}

/// The stored form of what is [`Known`] of an article that is not held.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Tombstone {
    Removed,
    /// The article expired when retention had been widened this many times.
    Expired(u32),
    Cancelled,
}

/// Where an article's text has been stored.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Remains {
    Traced(Traces),
    /// The article has expired, met with damage or had very many texts, so the index may not know all the places.
    Untraced,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Traces {
    pub(crate) records: Vec<Seq>,
    /// The numbers under which the article's overviews were.
    pub(crate) numbers: Vec<(GroupId, ArticleNumber)>,
}

/// All that the index has on a held article, but for its overview.
#[derive(Debug)]
pub(crate) struct Held {
    pub(crate) key: ShortKey,
    /// The record of the copy that is served.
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
    /// The contents of the article's other copies.
    pub(crate) variants: Vec<ContentPrefix>,
}

/// The numbers that an article drew when it entered some editions.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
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

    /// Whether this is only the outline of an article that another member keeps.
    pub(crate) fn is_outline(&self) -> bool {
        *self.content.as_bytes() == OUTLINE_CONTENT
    }

    pub(crate) fn groups(&self) -> impl Iterator<Item = GroupId> {
        self.groups.iter().copied()
    }

    /// The contents of all the article's copies, the served one first.
    pub(crate) fn contents(&self) -> impl Iterator<Item = ContentPrefix> {
        [self.content].into_iter().chain(self.variants.iter().copied())
    }

    pub(crate) fn copy_keys(&self) -> impl Iterator<Item = ShortKey> {
        self.contents().map(|content| self.key.of_copy(content))
    }

    /// By how much the tally of the article's copies exceeds that of the article.
    pub(crate) fn excess_of_copies(&self) -> Tally {
        let item = |key| Item { key, weight: 1 };
        self.copy_keys().map(item).sum::<Tally>() - item(self.key).into()
    }
}

/// What one number in one group stands for.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Numbered<'a> {
    /// The editions in which the article has this number. With none, the row only shows that the number has been used.
    pub(crate) editions: Editions,
    #[serde(borrow)]
    pub(crate) article: NumberedArticle<'a>,
}

impl Numbered<'_> {
    /// Where the overview's text is in an encoded row, if the row has one.
    pub(super) fn find_text(row: &[u8]) -> Range<usize> {
        let Ok(Numbered { article: NumberedArticle::Listed(listed), .. }) = decode(row) else { return 0..0 };
        // The decoded text is borrowed from the row.
        let text = listed.overview.text();
        let start = text.as_ptr().addr() - row.as_ptr().addr();
        start..start + text.len()
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum NumberedArticle<'a> {
    /// The row has all that a newsreader lists, so that a scan of a group reads nothing else.
    Listed(#[serde(borrow)] OverviewRow<'a>),
    /// The article first arrived with this record, and its overview is under another of its numbers.
    Elsewhere(Seq),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct OverviewRow<'a> {
    /// The record that is served.
    pub(crate) seq: Seq,
    pub(crate) day: Day,
    pub(crate) is_outline: bool,
    /// The numbers of a cross-post in all its groups. It is empty for an article in one group.
    pub(crate) cross_posted: Vec<(GroupId, ArticleNumber)>,
    #[serde(borrow)]
    pub(crate) overview: Overview<'a>,
}

/// Why the texts with one [`BarId`] are refused.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Bar {
    pub(crate) reason: Removal,
    /// How many held articles ask for this bar. A bar that never met its text ends with the last of them.
    pub(super) requests: u32,
    /// Whether the bar has met its text, and so is in the journal for good.
    pub(crate) is_lasting: bool,
}

/// The numbers that a shed article had, each set with the narrowest edition that had them. Raw's is first.
pub(crate) type OldNumbers = Vec<(Edition, Vec<(GroupId, ArticleNumber)>)>;
