//! Keeps the pyramid's top sum up to date for the scopes that were asked for last.
//!
//! Adding up such a sum reads a row for each group, or with dates for each group and year, and peers ask all the time.

use std::collections::VecDeque;

use compeer_protocol::{
    GroupName, Scope,
    pyramid::{Period, Sum},
};
use parking_lot::Mutex;

use super::rows::Sums;
use crate::base::error::Result;

/// This is more scopes than a node has links to other members.
const MAX_SCOPES: usize = 32;

#[derive(Default)]
pub(crate) struct Roots(Mutex<VecDeque<(Scope, Sum)>>);

impl Roots {
    /// Gives the sum for a scope, and calls `add_up` only if it is not remembered.
    pub(crate) fn of(&self, scope: &Scope, add_up: impl FnOnce() -> Result<Sum>) -> Result<Sum> {
        if let Some(&(_, sum)) = self.0.lock().iter().find(|(known, _)| known == scope) {
            return Ok(sum);
        }
        let sum = add_up()?;
        let mut roots = self.0.lock();
        roots.truncate(MAX_SCOPES - 1);
        roots.push_front((scope.clone(), sum));
        Ok(sum)
    }

    /// Updates the remembered sums after a change to one group on one day.
    pub(super) fn add(&mut self, group: &GroupName, day: Period, change: Sums) {
        for (scope, sum) in self.0.get_mut() {
            if scope.day_codes().contains(&day.code()) && scope.has_group(group) {
                *sum += change.within(scope.edition);
            }
        }
    }
}
