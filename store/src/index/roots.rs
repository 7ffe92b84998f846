//! Keeps the pyramid's top tally up to date for the scopes that were asked for last.
//!
//! Adding up such a tally reads a row for each group, or with dates for each group and year, and peers ask all the time.

use std::collections::VecDeque;

use compeer_protocol::{Day, GroupName, Scope, pyramid::Tally};
use parking_lot::Mutex;

use super::cell_rows::{CellRow, Counted};
use crate::base::error::Result;

/// This is more scopes than a node has links to other members.
const MAX_SCOPES: usize = 32;

#[derive(Default)]
pub(crate) struct Roots(Mutex<VecDeque<(Scope, Tallies)>>);

/// A scope's tallies of articles and of copies, as far as they have been asked for.
type Tallies = Vec<(Counted, Tally)>;

impl Roots {
    /// Gives the tally for a scope, and calls `add_up` only if it is not remembered.
    pub(crate) fn of(&self, scope: &Scope, counted: Counted, add_up: impl FnOnce() -> Result<Tally>) -> Result<Tally> {
        if let Some(tally) = self.remembered(scope, counted) {
            return Ok(tally);
        }
        let tally = add_up()?;
        let mut roots = self.0.lock();
        if let Some((_, tallies)) = roots.iter_mut().find(|(known, _)| known == scope) {
            tallies.retain(|&(other, _)| other != counted);
            tallies.push((counted, tally));
        } else {
            roots.truncate(MAX_SCOPES - 1);
            roots.push_front((scope.clone(), vec![(counted, tally)]));
        }
        Ok(tally)
    }

    fn remembered(&self, scope: &Scope, counted: Counted) -> Option<Tally> {
        let roots = self.0.lock();
        let (_, tallies) = roots.iter().find(|(known, _)| known == scope)?;
        tallies.iter().find(|&&(other, _)| other == counted).map(|&(_, tally)| tally)
    }

    /// Updates the remembered tallies after a change to one group on one day.
    pub(super) fn add(&mut self, group: &GroupName, day: Day, change: CellRow<Tally>) {
        for (scope, tallies) in self.0.get_mut() {
            if scope.day_codes().contains(&day.code()) && scope.has_group(group) {
                for (counted, tally) in tallies {
                    *tally = *tally + change.within(scope.edition, *counted);
                }
            }
        }
    }
}
