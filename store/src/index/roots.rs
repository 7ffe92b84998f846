//! Keeps the pyramid's top tally up to date for the scopes that were asked for last.
//!
//! Adding up such a tally reads a row for each group, or with dates for each group and year, and peers ask all the time.

use std::collections::VecDeque;

use compeer_protocol::{Day, GroupName, Scope, pyramid::Tally};
use parking_lot::Mutex;

use super::cell_rows::ByEdition;
use crate::base::error::Result;

/// This is more scopes than a node has links to other members.
const MAX_SCOPES: usize = 32;

#[derive(Default)]
pub(crate) struct Roots(Mutex<VecDeque<(Scope, Tally)>>);

impl Roots {
    /// Gives the tally for a scope, and calls `add_up` only if it is not remembered.
    pub(crate) fn of(&self, scope: &Scope, add_up: impl FnOnce() -> Result<Tally>) -> Result<Tally> {
        if let Some(&(_, tally)) = self.0.lock().iter().find(|(known, _)| known == scope) {
            return Ok(tally);
        }
        let tally = add_up()?;
        let mut roots = self.0.lock();
        roots.truncate(MAX_SCOPES - 1);
        roots.push_front((scope.clone(), tally));
        Ok(tally)
    }

    /// Updates the remembered tallies after a change to one group on one day.
    pub(super) fn add(&mut self, group: &GroupName, day: Day, change: ByEdition<Tally>) {
        for (scope, tally) in self.0.get_mut() {
            if scope.day_codes().contains(&day.code()) && scope.has_group(group) {
                *tally = *tally + change.within(scope.edition);
            }
        }
    }
}
