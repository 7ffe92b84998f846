//! Finds the outlines that a store has of articles which other members keep.

use std::collections::BTreeSet;

use compeer_protocol::{
    Article, Day, Edition, GroupName, ShortKey,
    article::{Lock, Stamp},
    keeping::Year,
    pyramid::Period,
};

use super::state::Store;
use crate::{
    base::{error::Result, position::Seq},
    index::{
        articles::Index,
        groups::GroupId,
        keys::Posting,
        rows::Held,
        tables::{ARTICLES, OUTLINES},
    },
};

/// This many rows are read under one hold of the index lock.
const PAGE_ROWS: usize = 8192;

/// How an outline is filed.
#[derive(Debug, Clone)]
pub struct FiledOutline {
    /// The article's key.
    pub key: ShortKey,
    /// The groups that the article is posted to.
    pub groups: Vec<GroupName>,
    /// The day under which the article is filed.
    pub day: Day,
    /// The narrowest edition that shows the article.
    pub edition: Edition,
    /// The article's `From` header.
    pub from: Vec<u8>,
    /// The size of the real article.
    pub bytes: usize,
}

fn filed(index: &Index, held: &Held) -> Result<FiledOutline> {
    let stored = index.overview(held, None)?;
    let overview = stored.decode()?;
    Ok(FiledOutline {
        key: held.key,
        groups: held.groups().map(|id| index.groups.get(id).name.clone()).collect(),
        day: held.day,
        edition: held.edition,
        from: overview.from().into(),
        bytes: overview.bytes(Stamp { node: "", xref: b"" }),
    })
}

fn first_posting(group: GroupId, day_code: u32) -> Posting {
    Posting { group, day_code, key_start: 0, arrival: Seq(0) }
}

fn last_posting(group: GroupId, day_code: u32) -> Posting {
    Posting { group, day_code, key_start: u8::MAX, arrival: Seq(u64::MAX) }
}

impl Store {
    /// How many outlines there are.
    pub fn outline_count(&self) -> u64 {
        self.index.read().progress.outlines
    }

    /// How often an outline has been given up. Each time leaves a note of its numbers for good.
    pub fn dropped_outline_count(&self) -> u64 {
        self.index.read().progress.dropped_outlines
    }

    /// The outline with that key, if the store has no more than that of the article.
    pub fn outline(&self, key: ShortKey) -> Result<Option<FiledOutline>> {
        let index = self.index.read();
        index.outline(key)?.map(|held| filed(&index, &held)).transpose()
    }

    /// The edition of the outline with that key. This is quicker than [`outline`](Self::outline).
    pub fn outline_edition(&self, key: ShortKey) -> Result<Option<Edition>> {
        Ok(self.index.read().outline(key)?.map(|held| held.edition))
    }

    /// The key of the record before an outline's, and up to `limit` outlines of the same group and year right after it.
    pub fn outlines_around(&self, key: ShortKey, limit: u64) -> Result<(Option<ShortKey>, Vec<FiledOutline>)> {
        let index = self.index.read();
        let Some(own) = index.outline(key)? else { return Ok((None, Vec::new())) };
        let previous = ARTICLES.get(&index.kv, Seq(own.seq.0 - 1))?.map(|row| row.key);
        let mut following = Vec::new();
        for row in ARTICLES.scan(&index.kv, own.seq.next()..=Seq(own.seq.0 + limit.max(1))) {
            let (arrival, _) = row?;
            let held = index.arrived_with(arrival)?;
            let shares_a_group = held.groups().any(|group| own.groups.contains(&group));
            if held.is_outline() && shares_a_group && Year::of(held.day) == Year::of(own.day) {
                following.push(filed(&index, &held)?);
            }
        }
        Ok((previous, following))
    }

    /// The keys of a group's outlines in a period, each with its month.
    pub fn outlines_in(&self, group: &GroupName, period: Period) -> Result<Vec<(ShortKey, Period)>> {
        let Some(id) = self.index.read().groups.named(group.as_str()).map(|(id, _)| id) else {
            return Ok(Vec::new());
        };
        let last = last_posting(id, *period.codes().end());
        let mut next = Some(first_posting(id, *period.codes().start()));
        let mut outlines = Vec::new();
        while let Some(first) = next.take() {
            let index = self.index.read();
            for (count, row) in OUTLINES.scan(&index.kv, first..=last).enumerate() {
                let (posting, ()) = row?;
                if count == PAGE_ROWS {
                    next = Some(posting);
                    break;
                }
                let day = Day::from_code(posting.day_code).unwrap_or(Day::UNDATED);
                outlines.push((index.start_of_row(posting.arrival)?.key, Period::holding(day)[Period::MONTH_LEVEL]));
            }
        }
        Ok(outlines)
    }

    /// The groups that have outlines.
    pub fn groups_with_outlines(&self) -> Result<BTreeSet<GroupName>> {
        let last = last_posting(GroupId(u32::MAX), u32::MAX);
        let mut groups = BTreeSet::new();
        let mut next = GroupId(0);
        loop {
            let index = self.index.read();
            let Some(row) = OUTLINES.scan(&index.kv, first_posting(next, 0)..=last).next() else { return Ok(groups) };
            let (Posting { group, .. }, ()) = row?;
            groups.insert(index.groups.get(group).name.clone());
            next = GroupId(group.0 + 1);
        }
    }

    /// Whether an article, or its outline, has ever been shed here.
    pub fn was_shed(&self, key: ShortKey) -> Result<bool> {
        let index = self.index.read();
        Ok(index.was_shed(key)? && !index.was_undone(key)?)
    }

    /// Whether an arrival may get back the numbers and editions that it had before it was damaged or shed.
    pub fn may_restore_numbers(&self) -> bool {
        let progress = &self.index.read().progress;
        progress.totals.damaged > 0 || progress.has_shed || progress.outlines > 0
    }

    /// Whether this text may not be served here, because it has been cancelled or its id taken down.
    pub fn bars(&self, article: &Article) -> Result<bool> {
        let key = article.key().short();
        let locks = Lock::all_on(&article.head());
        Ok(self.is_taken_down(key)? || self.index.read().is_cancelled(key, article.content_hash().prefix(), &locks)?)
    }
}
