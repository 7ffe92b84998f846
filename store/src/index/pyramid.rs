//! Keeps the pyramid's sums and tallies, and the list of each group's articles for each day.

use std::ops::RangeInclusive;

use compeer_protocol::{
    Day, Key,
    pyramid::{Period, Sum, Tally},
};
use foldhash::HashMap;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    articles::Index,
    groups::GroupId,
    keys::Posting,
    kv::{
        map::Kv,
        table::{RowKey, Table},
    },
    rows::{Addend, ByEdition, Held},
    tables::{GROUP_SUMS, GROUP_TALLIES, POSTINGS, TOTAL_TALLIES},
};
use crate::base::error::Result;

/// The changes to the pyramid, gathered over a batch so that each cell's row is read and written once.
#[derive(Default)]
pub(super) struct Gathered(HashMap<(Day, GroupId), ByEdition<Sum>>);

fn posting(held: &Held, group: GroupId) -> Posting {
    Posting { group, day_code: held.day.code(), key_start: held.key.as_bytes()[0], arrival: held.arrival().seq }
}

/// The table of the groups' tallies at one level below the top.
pub(crate) fn group_tallies(level: usize) -> &'static Table<(u32, GroupId), ByEdition<Tally>> {
    &GROUP_TALLIES[level - 1]
}

impl Index {
    /// Puts an article into the pyramid and the totals.
    pub(super) fn count_in(&mut self, key: Key, held: &Held, gathered: &mut Gathered) {
        for group in held.groups() {
            POSTINGS.put(&mut self.kv, posting(held, group), &held.edition);
            gathered.0.entry((held.day, group)).or_default().add(held.edition, Sum::of(key));
        }
        self.progress.totals.articles[held.edition as usize] += 1;
        self.progress.totals.bytes += u64::from(held.bytes);
    }

    /// Takes an article out of the pyramid and the totals.
    pub(super) fn count_out(&mut self, key: Key, held: &Held, gathered: &mut Gathered) {
        for group in held.groups() {
            POSTINGS.delete(&mut self.kv, posting(held, group));
            gathered.0.entry((held.day, group)).or_default().add(held.edition, -Sum::of(key));
        }
        self.progress.totals.articles[held.edition as usize] -= 1;
        self.progress.totals.bytes -= u64::from(held.bytes);
    }

    pub(super) fn update_cells(&mut self, Gathered(days): Gathered) -> Result<()> {
        let mut group_sums = HashMap::<GroupId, ByEdition<Sum>>::default();
        let mut tallies = HashMap::<(Period, Option<GroupId>), ByEdition<Tally>>::default();
        for ((day, group), change) in days {
            self.roots.add(&self.groups.get(group).name, day, change.tallies());
            self.progress.sum += change;
            *group_sums.entry(group).or_default() += change;
            for &period in &Period::holding(day)[1..] {
                *tallies.entry((period, Some(group))).or_default() += change.tallies();
                *tallies.entry((period, None)).or_default() += change.tallies();
            }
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
        mut visit: impl FnMut(Period, ByEdition<Tally>),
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
        mut visit: impl FnMut(Period, GroupId, ByEdition<Tally>),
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
fn add_to_row<K: RowKey, T>(kv: &mut Kv, table: &Table<K, ByEdition<T>>, key: K, change: ByEdition<T>) -> Result<()>
where
    T: Addend + Serialize + DeserializeOwned,
{
    let mut total = table.get(kv, key)?.unwrap_or_default();
    total += change;
    if total == ByEdition::default() {
        table.delete(kv, key);
    } else {
        table.put(kv, key, &total);
    }
    Ok(())
}
