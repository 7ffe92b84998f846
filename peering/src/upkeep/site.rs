//! The calls of [`Site`] that upkeep answers. Each is passed to the file that has its logic.

use std::{collections::HashSet, path::Path};

use compeer_protocol::ShortKey;
use compeer_store::{Advance, Error, Findings, Overgrowth};

use super::{
    pruning, repair,
    retention::{self, Expiry},
    retention_rule::RetentionRule,
};
use crate::{
    base::{
        host::now,
        leaps::{Leap, ORDINARY_PAUSE_S, Timeline},
    },
    intake::{pipeline::IntakeError, site::Site},
};

impl Site {
    /// Reads every byte of the archive, and withholds the articles that are damaged.
    pub fn verify(&self, advance: Advance<'_>) -> Result<Findings, Error> {
        let findings = self.store().verify(now(), advance)?;
        repair::ask_for_damaged(self);
        Ok(findings)
    }

    /// Takes sound copies of the damaged articles from a backup, or from another data directory.
    pub fn repair_from(&self, folder: &Path) -> Result<(), IntakeError> {
        repair::from_folder(self, folder)
    }

    /// Finds the articles and group names of floods. With `apply`, takes those texts down and forgets the names.
    pub fn prune_groups(&self, apply: bool) -> Result<Overgrowth, Error> {
        pruning::prune_groups(self, apply)
    }

    /// The retention rules that were last applied.
    pub fn retention(&self) -> Result<Vec<RetentionRule>, Error> {
        retention::rules_in_force(self.store())
    }

    /// Works out what these rules would expire now. With `apply`, puts them in force, expires those articles, and
    /// gives their disk space back.
    pub fn try_retention(&self, rules: &[RetentionRule], apply: bool, advance: Advance<'_>) -> Result<Expiry, Error> {
        retention::try_rules(self, rules, apply, advance)
    }

    /// Works out how many of these articles the rules would expire now, and changes nothing.
    /// With `trusts_clock`, the time of the clock's leaps counts.
    pub fn count_expiring(
        &self,
        rules: &[RetentionRule],
        keys: &HashSet<ShortKey>,
        trusts_clock: bool,
        advance: Advance<'_>,
    ) -> Result<u64, Error> {
        retention::count_due(self, rules, keys, trusts_clock, advance)
    }

    /// The longest leap of the clock that expiry by age does not count, if there is one.
    pub fn clock_leap(&self) -> Result<Option<Leap>, Error> {
        Ok(retention::timeline(self)?.longest_leap())
    }

    /// The longest leap of the clock, if it is so long that applying the rules is not enough to have it counted.
    pub fn long_clock_leap(&self) -> Result<Option<Leap>, Error> {
        Ok(self.clock_leap()?.filter(|leap| leap.seconds() > ORDINARY_PAUSE_S))
    }

    /// Takes the operator's word that the clock is right, so that the time of its leaps counts.
    pub fn trust_clock(&self) -> Result<(), Error> {
        self.clock.save(Timeline::starting(now()))
    }
}
