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
    group_cells::{CellChange, group_cells},
    groups::GroupId,
    keys::Posting,
    kv::{map::Kv, order::Order, row_key::RowKey, table::Table},
    rows::Held,
    tables::{GROUP_SUMS, GROUP_YEARS, OUTLINES, POSTINGS, SHARDS, TOTAL_TALLIES},
};
use crate::base::{error::Result, position::Seq};

/// The changes to the pyramid, gathered over a batch so that each cell's row is read and written once.
#[derive(Default)]
pub(super) struct Gathered(HashMap<(Day, GroupId), DayChange>);

/// What a batch changes in one group on one day.
#[derive(Default)]
struct DayChange {
    sums: CellRow<Sum>,
    firsts: i64,
    bytes: i64,
    came: Vec<Seq>,
    went: Vec<Seq>,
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
            let arrivals = if sign > 0 { &mut change.came } else { &mut change.went };
            arrivals.push(held.arrival().seq);
        }
    }
}

fn posting(held: &Held, group: GroupId) -> Posting {
    Posting { group, day_code: held.day.code(), key_start: held.key.as_bytes()[0], arrival: held.arrival().seq }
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

    /// The articles' own rows must have been changed already.
    pub(super) fn update_cells(&mut self, Gathered(days): Gathered) -> Result<()> {
        let mut shards = HashMap::<(u32, u8), ShardRow>::default();
        let mut totals = HashMap::<Period, CellRow<Tally>>::default();
        let mut group_sums = HashMap::<GroupId, CellRow<Sum>>::default();
        let mut group_years = HashMap::<(Period, GroupId), CellRow<Tally>>::default();
        let mut group_months = HashMap::<(Period, GroupId), CellChange>::default();
        for ((day, group), DayChange { sums, firsts, bytes, came, went }) in days {
            let tallies = sums.tallies();
            let shard = (Year::of(day).number().into(), self.groups.get(group).band.0);
            *shards.entry(shard).or_default() += ShardRow { tallies, firsts, bytes };
            self.roots.add(&self.groups.get(group).name, day, tallies);
            self.progress.sum += sums;
            let [_, year, month, day] = Period::holding(day);
            for period in [year, month, day] {
                *totals.entry(period).or_default() += tallies;
            }
            let change = CellChange { tallies, came, went };
            *group_sums.entry(group).or_default() += sums;
            *group_years.entry((year, group)).or_default() += tallies;
            *group_months.entry((month, group)).or_default() += &change;
            self.change_cell(day, group, change)?;
        }
        for (shard, change) in shards {
            add_to_row(&mut self.kv, &SHARDS, shard, change)?;
        }
        for (period, change) in totals {
            add_to_row(&mut self.kv, &TOTAL_TALLIES, (period.level() as u8, period.code()), change)?;
        }
        for (group, change) in group_sums {
            add_to_row(&mut self.kv, &GROUP_SUMS, group, change)?;
        }
        for ((year, group), change) in group_years {
            add_to_row(&mut self.kv, &GROUP_YEARS, (year.code(), group), change)?;
        }
        for ((month, group), change) in group_months {
            self.change_cell(month, group, change)?;
        }
        Ok(())
    }

    /// Those of a period's years, months or days that have articles, in any group and edition.
    pub(crate) fn periods_within(&self, period: Period) -> Result<Vec<Period>> {
        let level = period.level() as u8 + 1;
        let keys = (level, *period.codes().start())..=(level, *period.codes().end());
        let mut rows = TOTAL_TALLIES.scan_encoded(&self.kv, keys, Order::Up);
        let mut periods = Vec::new();
        while let Some(((_, code), _)) = rows.next_row()? {
            periods.extend(Period::from_code(code));
        }
        Ok(periods)
    }

    /// A period's tallies over all groups.
    pub(crate) fn total_tallies(&self, period: Period) -> Result<CellRow<Tally>> {
        if period == Period::ALL {
            return Ok(self.progress.sum.tallies());
        }
        Ok(TOTAL_TALLIES.get(&self.kv, (period.level() as u8, period.code()))?.unwrap_or_default())
    }

    /// A period's tallies over the wanted groups.
    pub(crate) fn tallies_of_groups(
        &self,
        period: Period,
        is_wanted: impl Fn(GroupId) -> bool,
    ) -> Result<CellRow<Tally>> {
        let keys = of_all_groups(period.code()..=period.code());
        let mut total = CellRow::default();
        match period.level() {
            0 => {
                for row in GROUP_SUMS.scan_all(&self.kv) {
                    let (group, sums) = row?;
                    if is_wanted(group) {
                        total += sums.tallies();
                    }
                }
            }
            Period::YEAR_LEVEL => {
                for row in GROUP_YEARS.scan(&self.kv, keys) {
                    let ((_, group), tallies) = row?;
                    if is_wanted(group) {
                        total += tallies;
                    }
                }
            }
            level => {
                for row in group_cells(level).scan(&self.kv, keys) {
                    let ((_, group), cell) = row?;
                    if is_wanted(group) {
                        total += self.tallies_of(cell)?;
                    }
                }
            }
        }
        Ok(total)
    }

    /// The groups that have articles in a period, in any edition.
    pub(crate) fn groups_in(&self, period: Period) -> Result<Vec<GroupId>> {
        let keys = of_all_groups(period.code()..=period.code());
        match period.level() {
            0 => GROUP_SUMS.scan_all(&self.kv).map(|row| Ok(row?.0)).collect(),
            Period::YEAR_LEVEL => GROUP_YEARS.scan(&self.kv, keys).map(|row| Ok(row?.0.1)).collect(),
            level => group_cells(level).scan(&self.kv, keys).map(|row| Ok(row?.0.1)).collect(),
        }
    }
}

/// The keys of all groups' rows, for the periods whose codes are in a range.
pub(crate) fn of_all_groups(codes: RangeInclusive<u32>) -> RangeInclusive<(u32, GroupId)> {
    (*codes.start(), GroupId(0))..=(*codes.end(), GroupId(u32::MAX))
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
