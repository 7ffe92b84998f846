//! The sums of the scopes that were asked for last, kept up to date.
//!
//! Adding one up takes a row for each group, and with dates one for each group and year. Peers ask all the time.

use std::collections::VecDeque;

use compeer_protocol::{
    GroupName, Scope,
    pyramid::{Period, Sum},
};
use parking_lot::Mutex;

use super::rows::Sums;
use crate::base::error::Result;

/// More than a node has links.
const MAX_SCOPES: usize = 32;

#[derive(Default)]
pub(crate) struct Roots(Mutex<VecDeque<(Scope, Sum)>>);

impl Roots {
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

    /// Follows a change to one group on one day.
    pub(super) fn add(&mut self, group: &GroupName, day: Period, change: Sums) {
        for (scope, sum) in self.0.get_mut() {
            if scope.day_codes().contains(&day.code()) && scope.has_group(group) {
                *sum += change.within(scope.edition);
            }
        }
    }
}
