//! The index's tables. Changing any of them, or their rows, needs a new [`VERSION`], which rebuilds the index.

use compeer_protocol::{
    ArticleNumber, ContentPrefix, Day, Edition, Key, ShortKey, Source, Time,
    pyramid::{Sum, Tally},
};

use super::{
    article_row::ArticleRowStart,
    bar_id::BarId,
    cell_rows::{CellRow, GroupCell, ShardRow},
    groups::{GroupId, GroupState},
    keys::{Fingerprint, Posting},
    kv::{
        layout::{Layout, Layouts},
        table::{Series, Table},
    },
    rows::{Bar, Numbered, OldNumbers, Progress, Remains, Tombstone},
};
use crate::{
    archive::event::Loss,
    base::position::{Mark, Seq},
};

pub(super) const VERSION: u32 = 12;

/// Its one row says how far the index has come.
pub(crate) const PROGRESS: Table<[u8; 0], Progress> = Table::new(b'P');
pub(crate) const GROUPS: Table<GroupId, GroupState> = Table::new(b'G');

/// Each held article, by the record with which it first arrived. `article_row.rs` writes and reads the whole rows.
pub(crate) const ARTICLES: Table<Seq, ArticleRowStart> = Table::new(b'R');
/// Where in [`ARTICLES`] the articles are whose keys start so. There is nearly always just one.
pub(crate) const FINGERPRINTS: Table<Fingerprint, Series<Seq>> = Table::new(b'K');
/// Why an article that is not held is refused. A row here means nothing while its article is held.
pub(crate) const TOMBSTONES: Table<ShortKey, Tombstone> = Table::new(b'Z');
/// What each number in each group stands for, with the articles' overviews.
pub(crate) const NUMBERS: Table<(GroupId, ArticleNumber), Numbered<'static>> = Table::new(b'N');

/// The article that changed at each mark. Together with [`ARTICLES`], which has the arrivals, this is the log.
pub(crate) const CHANGES: Table<Mark, ShortKey> = Table::new(b'S');
/// The first mark of each second. Later rows have later marks, whatever the clock did.
pub(crate) const TIMES: Table<Time, Mark> = Table::new(b'A');

/// The articles of each group and day, each with the narrowest edition that holds it.
pub(crate) const POSTINGS: Table<Posting, Edition> = Table::new(b'I');
/// The top of the pyramid for each group. Below the top only tallies are kept, which take half the room.
pub(crate) const GROUP_SUMS: Table<GroupId, CellRow<Sum>> = Table::new(b'C');
/// What each group has in each year, month and day, by the period's code and the group.
pub(crate) const GROUP_YEARS: Table<(u32, GroupId), CellRow<Tally>> = Table::new(b'Y');
pub(crate) const GROUP_MONTHS: Table<(u32, GroupId), GroupCell> = Table::new(b'M');
pub(crate) const GROUP_DAYS: Table<(u32, GroupId), GroupCell> = Table::new(b'D');
/// The tallies over all groups, by the period's level and code.
pub(crate) const TOTAL_TALLIES: Table<(u8, u32), CellRow<Tally>> = Table::new(b'T');

/// What is held of each shard, by its year and its band.
pub(crate) const SHARDS: Table<(u32, u8), ShardRow> = Table::new(b'W');
/// The outlines of each group and day.
pub(crate) const OUTLINES: Table<Posting, ()> = Table::new(b'J');
/// The numbers of the articles and outlines that have been shed. A row means nothing while its article is held.
pub(crate) const SHED: Table<ShortKey, OldNumbers> = Table::new(b'Q');
/// The articles that only a notice has removed, each with its last record if it was ever held.
pub(crate) const WITHHELD: Table<ShortKey, (Key, Option<Seq>)> = Table::new(b'H');
pub(crate) const BARS: Table<BarId, Bar> = Table::new(b'B');
/// The article that a cancel took out at each mark, with its day.
pub(crate) const CANCELLATIONS: Table<Mark, (ShortKey, Day)> = Table::new(b'X');
/// The articles whose served text has been cancelled, so that another copy may take its place.
pub(crate) const VACANCIES: Table<ShortKey, ()> = Table::new(b'U');
/// The records of each article that has had more than one.
pub(crate) const COPIES: Table<(ShortKey, Seq), ContentPrefix> = Table::new(b'V');
/// The copy of each article that the operator has last preferred.
pub(crate) const CHOICES: Table<ShortKey, ContentPrefix> = Table::new(b'c');
/// The sources that have given a copy after its first, by the copy's key. Each has the frame that says so.
pub(crate) const GIVERS: Table<ShortKey, Vec<(Source, u64)>> = Table::new(b'g');
/// Those of the articles in [`SHED`] that no member keeps for this node, since their source was undone.
pub(crate) const UNDONE: Table<ShortKey, ()> = Table::new(b'u');
/// The articles whose records are damaged.
pub(crate) const LOSSES: Table<ShortKey, Loss> = Table::new(b'L');
/// Where the text of an article that has been taken out may still lie, so that a purge need not search for it.
pub(crate) const REMAINS: Table<ShortKey, Remains> = Table::new(b'O');
/// The records that have expired, and are still to be erased from their packs.
pub(crate) const EXPIRED_RECORDS: Table<Seq, ()> = Table::new(b'E');

/// The key under which a fact's value is kept, as JSON. Facts have no [`Table`], since their keys vary in length.
pub(crate) fn fact_key(topic: &str, name: &[u8]) -> Vec<u8> {
    [b"F", topic.as_bytes(), b"\0", name].concat()
}

pub(super) fn layouts() -> Layouts {
    Layouts::new([
        (ARTICLES.kind, Layout { block_bytes: 2048, is_mostly_found: true, ..Layout::MIXED }),
        (FINGERPRINTS.kind, Layout::LOOKED_UP),
        (NUMBERS.kind, Layout::overviews(Numbered::find_text)),
        (CHANGES.kind, Layout::SCANNED),
        (POSTINGS.kind, Layout::SCANNED),
        (OUTLINES.kind, Layout::SCANNED),
        (SHED.kind, Layout::LOOKED_UP),
        (GIVERS.kind, Layout::LOOKED_UP),
        (GROUPS.kind, Layout::SCANNED),
        (TOTAL_TALLIES.kind, Layout::RECENT),
        (GROUP_YEARS.kind, Layout::RECENT),
        (GROUP_MONTHS.kind, Layout::RECENT),
        (GROUP_DAYS.kind, Layout::RECENT),
    ])
}
