//! Keeps the pyramid's sums and tallies, and the list of each group's articles for each day.

use std::ops::{AddAssign, RangeInclusive};

use compeer_protocol::{
    Day, Key,
    keeping::Year,
    pyramid::{Period, Sum, Tally},
};
use foldhash::HashMap;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    articles::Index,
    cell_rows::{CellRow, ShardRow},
    groups::GroupId,
    keys::Posting,
    kv::{
        map::Kv,
        table::{RowKey, Table},
    },
    rows::Held,
    tables::{GROUP_SUMS, GROUP_TALLIES, OUTLINES, POSTINGS, SHARDS, TOTAL_TALLIES},
};
use crate::base::error::Result;

/// The changes to the pyramid, gathered over a batch so that each cell's row is read and written once.
#[derive(Default)]
pub(super) struct Gathered(HashMap<(Day, GroupId), DayChange>);

/// What a batch changes in one group on one day.
#[derive(Default)]
struct DayChange {
    sums: CellRow<Sum>,
    firsts: i64,
    bytes: i64,
}

impl Gathered {
    /// Adds an article to the change of each of its groups. With a `sign` of -1, it takes it away.
    fn add(&mut self, key: Key, held: &Held, sign: i64) {
        let (sum, excess) = if sign > 0 {
            (Sum::of(key), held.excess_of_copies())
        } else {
            (-Sum::of(key), Tally::default() - held.excess_of_copies())
        };
        for (position, group) in held.groups().enumerate() {
            let change = self.0.entry((held.day, group)).or_default();
            change.sums.articles.add(held.edition, sum);
            change.sums.copies.add(held.edition, excess.into());
            change.firsts += if position == 0 { sign } else { 0 };
            change.bytes += sign * i64::from(held.bytes);
        }
    }
}

fn posting(held: &Held, group: GroupId) -> Posting {
    Posting { group, day_code: held.day.code(), key_start: held.key.as_bytes()[0], arrival: held.arrival().seq }
}

/// The table of the groups' tallies at one level below the top.
pub(crate) fn group_tallies(level: usize) -> &'static Table<(u32, GroupId), CellRow<Tally>> {
    &GROUP_TALLIES[level - 1]
}

impl Index {
    /// Puts an article into the pyramid and the totals. An outline is only noted under its groups and day.
    pub(super) fn count_in(&mut self, key: Key, held: &Held, gathered: &mut Gathered) {
        if held.is_outline() {
            for group in held.groups() {
                OUTLINES.put(&mut self.kv, posting(held, group), &());
            }
            self.progress.outlines += 1;
            return;
        }
        for group in held.groups() {
            POSTINGS.put(&mut self.kv, posting(held, group), &held.edition);
        }
        gathered.add(key, held, 1);
        self.progress.totals.articles[held.edition as usize] += 1;
        self.progress.totals.bytes += u64::from(held.bytes);
    }

    /// Undoes [`count_in`](Self::count_in).
    pub(super) fn count_out(&mut self, key: Key, held: &Held, gathered: &mut Gathered) {
        if held.is_outline() {
            for group in held.groups() {
                OUTLINES.delete(&mut self.kv, posting(held, group));
            }
            self.progress.outlines -= 1;
            return;
        }
        for group in held.groups() {
            POSTINGS.delete(&mut self.kv, posting(held, group));
        }
        gathered.add(key, held, -1);
        self.progress.totals.articles[held.edition as usize] -= 1;
        self.progress.totals.bytes -= u64::from(held.bytes);
    }

    pub(super) fn update_cells(&mut self, Gathered(days): Gathered) -> Result<()> {
        let mut group_sums = HashMap::<GroupId, CellRow<Sum>>::default();
        let mut tallies = HashMap::<(Period, Option<GroupId>), CellRow<Tally>>::default();
        let mut shards = HashMap::<(u32, u8), ShardRow>::default();
        for ((day, group), DayChange { sums: change, firsts, bytes }) in days {
            let shard = (Year::of(day).number().into(), self.groups.get(group).band.0);
            *shards.entry(shard).or_default() += ShardRow { tallies: change.tallies(), firsts, bytes };
            self.roots.add(&self.groups.get(group).name, day, change.tallies());
            self.progress.sum += change;
            *group_sums.entry(group).or_default() += change;
            for &period in &Period::holding(day)[1..] {
                *tallies.entry((period, Some(group))).or_default() += change.tallies();
                *tallies.entry((period, None)).or_default() += change.tallies();
            }
        }
        for (shard, change) in shards {
            add_to_row(&mut self.kv, &SHARDS, shard, change)?;
        }
        for (group, change) in group_sums {
            add_to_row(&mut self.kv, &GROUP_SUMS, group, change)?;
        }
        for ((period, group), change) in tallies {
            match group {
                Some(group) => add_to_row(&mut self.kv, group_tallies(period.level()), (period.code(), group), change)?,
                None => add_to_row(&mut self.kv, &TOTAL_TALLIES, (period.level() as u8, period.code()), change)?,
            }
        }
        Ok(())
    }

    /// Visits the tallies over all groups, of the periods at one level whose codes are in a range.
    pub(crate) fn visit_total_tallies(
        &self,
        level: usize,
        codes: RangeInclusive<u32>,
        mut visit: impl FnMut(Period, CellRow<Tally>),
    ) -> Result<()> {
        if level == 0 {
            visit(Period::ALL, self.progress.sum.tallies());
            return Ok(());
        }
        for row in TOTAL_TALLIES.scan(&self.kv, (level as u8, *codes.start())..=(level as u8, *codes.end())) {
            let ((_, code), tallies) = row?;
            if let Some(period) = Period::from_code(code) {
                visit(period, tallies);
            }
        }
        Ok(())
    }

    /// Visits each group's tallies, of the periods at one level whose codes are in a range.
    pub(crate) fn visit_group_tallies(
        &self,
        level: usize,
        codes: RangeInclusive<u32>,
        mut visit: impl FnMut(Period, GroupId, CellRow<Tally>),
    ) -> Result<()> {
        if level == 0 {
            for row in GROUP_SUMS.scan_all(&self.kv) {
                let (group, sums) = row?;
                visit(Period::ALL, group, sums.tallies());
            }
            return Ok(());
        }
        for row in group_tallies(level).scan(&self.kv, (*codes.start(), GroupId(0))..=(*codes.end(), GroupId(u32::MAX)))
        {
            let ((code, group), tallies) = row?;
            if let Some(period) = Period::from_code(code) {
                visit(period, group, tallies);
            }
        }
        Ok(())
    }
}

/// A row that comes to nothing is deleted.
fn add_to_row<K: RowKey, T>(kv: &mut Kv, table: &Table<K, T>, key: K, change: T) -> Result<()>
where
    T: AddAssign + Default + PartialEq + Serialize + DeserializeOwned,
{
    let mut total = table.get(kv, key)?.unwrap_or_default();
    total += change;
    if total == T::default() {
        table.delete(kv, key);
    } else {
        table.put(kv, key, &total);
    }
    Ok(())
}
