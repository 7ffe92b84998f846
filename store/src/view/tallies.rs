//! Adds up what a view has in a period. The index is held for one year, month or day at a time.

use std::ops::RangeInclusive;

use compeer_protocol::{
    Scope,
    pyramid::{Period, Tally},
};

use super::scoped::{Lens, View};
use crate::{base::error::Result, index::roots::Subtotal};

/// The codes of the period's days that are in scope. The range may be empty.
pub(super) fn codes_in_scope(scope: &Scope, period: Period) -> RangeInclusive<u32> {
    let all = period.codes();
    let wanted = scope.day_codes();
    *all.start().max(wanted.start())..=*all.end().min(wanted.end())
}

impl View {
    /// The tally of what is in scope in a period.
    pub(super) fn tally_in(&self, period: Period) -> Result<Tally> {
        if period != Period::ALL || self.scope().groups.is_empty() {
            return self.finish_adding(period, Subtotal::unbegun());
        }
        let mut subtotal = self.lens().index.roots.get_or_begin(self.scope(), self.counted);
        while subtotal.next_code.is_some() {
            match self.extend_root()? {
                Some(extended) => subtotal = extended,
                // Other scopes have taken this one's place. Beginning it again could go on for ever.
                None => return self.finish_adding(period, subtotal),
            }
        }
        Ok(subtotal.tally)
    }

    /// Takes the subtotal that the index remembers one step further. Gives `None` if it remembers none.
    pub(crate) fn extend_root(&self) -> Result<Option<Subtotal>> {
        let lens = self.lens();
        let Some(subtotal) = lens.index.roots.get(lens.scope, lens.counted) else { return Ok(None) };
        let extended = lens.extend(Period::ALL, subtotal)?;
        lens.index.roots.replace(lens.scope, lens.counted, extended);
        Ok(Some(extended))
    }

    fn finish_adding(&self, period: Period, mut subtotal: Subtotal) -> Result<Tally> {
        while subtotal.next_code.is_some() {
            subtotal = self.lens().extend(period, subtotal)?;
        }
        Ok(subtotal.tally)
    }
}

impl Lens<'_> {
    /// Adds the next part of a period to its subtotal.
    fn extend(&self, period: Period, subtotal: Subtotal) -> Result<Subtotal> {
        let Some(from_code) = subtotal.next_code else { return Ok(subtotal) };
        let Some(part) = self.first_whole_part(period, from_code)? else {
            return Ok(Subtotal { next_code: None, ..subtotal });
        };
        let next_code = (part != period).then(|| part.codes().end() + 1);
        Ok(Subtotal { tally: subtotal.tally + self.tally_of_whole(part)?, next_code })
    }

    /// The earliest year, month or day of a period that is wholly in scope, and does not start before `from_code`.
    /// It gives the largest that fits, which may be the period itself.
    fn first_whole_part(&self, period: Period, from_code: u32) -> Result<Option<Period>> {
        let (first, last) = codes_in_scope(self.scope, period).into_inner();
        let codes = first.max(from_code)..=last;
        if codes.is_empty() {
            return Ok(None);
        }
        if codes == period.codes() {
            return Ok(Some(period));
        }
        for part in self.index.periods_within(period)? {
            if let Some(whole) = self.first_whole_part(part, from_code)? {
                return Ok(Some(whole));
            }
        }
        Ok(None)
    }

    /// The tally of a period over the scope's groups and edition, whatever the scope's dates.
    fn tally_of_whole(&self, period: Period) -> Result<Tally> {
        let tallies = if self.scope.groups.is_empty() {
            self.index.total_tallies(period)?
        } else {
            self.index.tallies_of_groups(period, |group| self.has_group(group))?
        };
        Ok(tallies.within(self.scope.edition, self.counted))
    }
}
