//! Keeps what each group has in each month and on each day.
//!
//! Most of these cells have only one or two articles. Such a cell names them, which takes far less room than its tallies.

use std::ops::AddAssign;

use compeer_protocol::pyramid::{Item, Period, Tally};

use super::{
    articles::Index,
    cell_rows::{CellRow, GroupCell},
    groups::GroupId,
    kv::table::Table,
    tables::{GROUP_DAYS, GROUP_MONTHS},
};
use crate::base::{error::Result, position::Seq};

/// A cell names up to this many articles. Reading its tallies costs a lookup for each of them.
const MAX_NAMED: usize = 4;

/// What a batch changes in one cell.
#[derive(Default)]
pub(super) struct CellChange {
    pub(super) tallies: CellRow<Tally>,
    /// The articles that are counted in, and those that are counted out. One that has only changed is in both.
    pub(super) came: Vec<Seq>,
    pub(super) went: Vec<Seq>,
}

impl AddAssign<&Self> for CellChange {
    fn add_assign(&mut self, other: &Self) {
        self.tallies += other.tallies;
        self.came.extend(&other.came);
        self.went.extend(&other.went);
    }
}

/// The table of the groups' months or days, for that level of the pyramid.
pub(super) fn group_cells(level: usize) -> &'static Table<(u32, GroupId), GroupCell> {
    if level == Period::MONTH_LEVEL { &GROUP_MONTHS } else { &GROUP_DAYS }
}

impl Index {
    /// The articles' own rows must have been changed already.
    pub(super) fn change_cell(&mut self, period: Period, group: GroupId, change: CellChange) -> Result<()> {
        let table = group_cells(period.level());
        let key = (period.code(), group);
        let cell = match table.get(&self.kv, key)? {
            Some(GroupCell::Tallied(mut tallies)) => {
                tallies += change.tallies;
                GroupCell::Tallied(tallies)
            }
            Some(GroupCell::Named(arrivals)) => self.cell_after(arrivals, change)?,
            None if change.came.len() > MAX_NAMED => GroupCell::Tallied(change.tallies),
            None => self.cell_after(Vec::new(), change)?,
        };
        let is_empty = match &cell {
            GroupCell::Named(arrivals) => arrivals.is_empty(),
            GroupCell::Tallied(tallies) => *tallies == CellRow::default(),
        };
        if is_empty {
            table.delete(&mut self.kv, key);
        } else {
            table.put(&mut self.kv, key, &cell);
        }
        Ok(())
    }

    fn cell_after(&self, mut arrivals: Vec<Seq>, change: CellChange) -> Result<GroupCell> {
        arrivals.extend(change.came);
        for gone in change.went {
            if let Some(place) = arrivals.iter().position(|&arrival| arrival == gone) {
                arrivals.swap_remove(place);
            }
        }
        if arrivals.len() <= MAX_NAMED {
            return Ok(GroupCell::Named(arrivals));
        }
        self.tallies_of(GroupCell::Named(arrivals)).map(GroupCell::Tallied)
    }

    pub(super) fn tallies_of(&self, cell: GroupCell) -> Result<CellRow<Tally>> {
        let arrivals = match cell {
            GroupCell::Tallied(tallies) => return Ok(tallies),
            GroupCell::Named(arrivals) => arrivals,
        };
        let mut tallies = CellRow::default();
        for arrival in arrivals {
            let held = self.arrived_with(arrival)?;
            tallies.articles.add(held.edition, Item { key: held.key, weight: 1 }.into());
            tallies.copies.add(held.edition, held.excess_of_copies().into());
        }
        Ok(tallies)
    }

    pub(crate) fn tallies_in_month(&self, month: Period, group: GroupId) -> Result<CellRow<Tally>> {
        match GROUP_MONTHS.get(&self.kv, (month.code(), group))? {
            Some(cell) => self.tallies_of(cell),
            None => Ok(CellRow::default()),
        }
    }
}
