//! Traces an author's standing back to a group's established authors, so that a ring of made-up names gains nothing.
//!
//! Whether a seat is established depends on no other seat. Whether it is rootless depends only on established seats.
//! So two passes settle both, whatever the order in which articles have come.

use std::collections::{BTreeMap, BTreeSet};

use compeer_store::Result;

use super::{
    author::Id,
    graph::Graph,
    rows::{GroupId, KeptPost, Rank, Seat, Step},
    tables::{PARTNERS, SEATED},
};

/// With this many established authors, a group asks that the standing of others trace back to them.
pub(super) const ESTABLISHED_FOR_TRACING: u32 = 3;
/// A regular whose past is unknown becomes established by conversing in this many different weeks.
pub(super) const WEEKS_TO_BE_ESTABLISHED: u32 = 8;
/// An author whom no established author has answered needs one partner in this many to be established.
const ONE_PARTNER_IN: usize = 4;

/// An author's partners who are established in one group.
#[derive(Default)]
struct Sponsors {
    count: usize,
    have_answered: bool,
}

impl Graph {
    pub(super) fn count_news(&mut self, author: Id, post: &KeptPost, step: Step) -> Result<()> {
        if post.coming.epoch_day().is_none() || !self.policy.trace_standing {
            return Ok(());
        }
        for &group in &post.groups {
            if self.edit_seat(author, group, |seat| step.apply_to(&mut seat.news))?.crosses(1) {
                SEATED.set(&mut self.tables.disk, group, author, step.listing());
                step.apply_to(&mut self.tables.groups.edit(&self.tables.disk, group)?.seated);
            }
        }
        Ok(())
    }

    pub(super) fn count_conversing(&mut self, author: Id, post: &KeptPost, step: Step) -> Result<()> {
        for &group in &post.groups {
            match post.coming.epoch_day() {
                Some(day) => self.count_week(author, group, day / 7, step)?,
                None => self.count_past(author, group, step)?,
            }
        }
        Ok(())
    }

    fn count_week(&mut self, author: Id, group: GroupId, week: u32, step: Step) -> Result<()> {
        if !self.policy.trace_standing {
            return Ok(());
        }
        let in_week = self.tables.conversing_weeks.edit(&self.tables.disk, ((author, group), week))?;
        if step.apply_to(in_week).crosses(1) {
            self.edit_seat(author, group, |seat| step.apply_to(&mut seat.weeks))?;
        }
        Ok(())
    }

    pub(super) fn count_past(&mut self, author: Id, group: GroupId, step: Step) -> Result<()> {
        if self.policy.trace_standing {
            self.edit_seat(author, group, |seat| step.apply_to(&mut seat.past))?;
        }
        Ok(())
    }

    fn edit_seat<T>(&mut self, author: Id, group: GroupId, edit: impl FnOnce(&mut Seat) -> T) -> Result<T> {
        let seats = self.tables.seats.edit(&self.tables.disk, author)?;
        let seat = seats.entry(group).or_default();
        let result = edit(seat);
        if *seat == Seat::default() {
            seats.remove(&group);
        }
        Ok(result)
    }

    /// The first of an article's groups in which its author is rootless. History is never held to that.
    pub(super) fn rootless_in(&mut self, author: Id, post: &KeptPost) -> Result<Option<GroupId>> {
        if post.coming.epoch_day().is_none() {
            return Ok(None);
        }
        let seats = self.tables.seats_of(author)?;
        Ok(post.groups.iter().copied().find(|group| seats.get(group).is_some_and(|seat| seat.is_rootless)))
    }

    /// Brings seats up to date, after the counts or ranks of these authors have changed.
    pub(super) fn reseat(&mut self, changed: BTreeSet<Id>) -> Result<()> {
        if !self.policy.trace_standing {
            return Ok(());
        }
        let mut affected = BTreeSet::new();
        for &author in &changed {
            self.establish(author, &mut affected)?;
        }
        for &author in changed.union(&affected) {
            self.trace(author)?;
        }
        Ok(())
    }

    /// Adds those to `affected` whose tracing may come out differently now.
    fn establish(&mut self, author: Id, affected: &mut BTreeSet<Id>) -> Result<()> {
        let is_old = self.tables.author(author)?.rank == Rank::Old;
        let is_vouched_for = self.is_vouched_for(author);
        let is_due = |seat: &Seat| {
            let has_lasted = seat.past > 0 || seat.weeks >= WEEKS_TO_BE_ESTABLISHED;
            (is_old && has_lasted) || (is_vouched_for && (seat.past > 0 || seat.news > 0))
        };
        let seats = self.tables.seats_of(author)?.iter().filter(|(_, seat)| seat.is_established != is_due(seat));
        let changes: Vec<_> = seats.map(|(&group, seat)| (group, is_due(seat))).collect();
        let mut has_any_news = false;
        for (group, is_established) in changes {
            self.edit_seat(author, group, |seat| seat.is_established = is_established)?;
            let step = if is_established { Step::In } else { Step::Out };
            let row = self.tables.groups.edit(&self.tables.disk, group)?;
            has_any_news |= row.seated > 0;
            if step.apply_to(&mut row.established).crosses(ESTABLISHED_FOR_TRACING) {
                affected.extend(SEATED.of(&self.tables.disk, group)?.into_iter().map(|(seated, ())| seated));
            }
        }
        if has_any_news {
            affected.extend(PARTNERS.of(&self.tables.disk, author)?.into_iter().map(|(partner, _)| partner));
        }
        Ok(())
    }

    fn trace(&mut self, author: Id) -> Result<()> {
        let counts = self.tables.author(author)?;
        let needs_roots = counts.rank > Rank::Non && counts.local_answers == 0;
        let is_newcomer = |seat: &Seat| needs_roots && seat.news > 0 && seat.past == 0 && !seat.is_established;
        let seats = self.tables.seats_of(author)?.iter().filter(|(_, seat)| seat.is_rootless || is_newcomer(seat));
        let seats: Vec<_> = seats.map(|(&group, &seat)| (group, seat)).collect();

        let mut unproven = BTreeMap::new();
        for (group, seat) in &seats {
            if is_newcomer(seat) && self.tables.group(*group)?.established >= ESTABLISHED_FOR_TRACING {
                unproven.insert(*group, Sponsors::default());
            }
        }
        if !unproven.is_empty() {
            self.keep_unsponsored(author, &mut unproven)?;
        }
        let mut has_changed = false;
        for (group, seat) in seats {
            let is_rootless = unproven.contains_key(&group);
            if is_rootless != seat.is_rootless {
                self.edit_seat(author, group, |seat| seat.is_rootless = is_rootless)?;
                has_changed = true;
            }
        }
        if has_changed {
            self.touched.extend(self.tables.articles_of(author)?);
        }
        Ok(())
    }

    /// Takes out the groups in which the author's partners give them roots.
    fn keep_unsponsored(&mut self, author: Id, groups: &mut BTreeMap<GroupId, Sponsors>) -> Result<()> {
        let partners = PARTNERS.of(&self.tables.disk, author)?;
        for (partner, exchange) in &partners {
            for (group, _) in self.tables.seats_of(*partner)?.iter().filter(|(_, seat)| seat.is_established) {
                if let Some(sponsors) = groups.get_mut(group) {
                    sponsors.count += 1;
                    sponsors.have_answered |= exchange.received > 0;
                }
            }
        }
        let are_enough = |sponsors: &Sponsors| sponsors.count > 0 && sponsors.count * ONE_PARTNER_IN >= partners.len();
        groups.retain(|_, sponsors| !sponsors.have_answered && !are_enough(sponsors));
        Ok(())
    }
}
