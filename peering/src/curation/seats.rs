//! Traces an author's standing back to a group's established authors, so that a ring of made-up names gains nothing.
//!
//! Whether a seat is established depends on no other seat. Whether it is rootless depends only on established seats.
//! So two passes settle both, whatever the order in which articles have come.

use std::collections::{BTreeMap, BTreeSet};

use compeer_store::Result;

use super::{
    graph::Graph,
    rows::{AuthorNumber, Counted, Footing, GroupId, KeptPost, Rank, Seat, Step},
    tables::{PARTNERS, SEATED, SEATS, Tables},
};

/// With this many established authors, a group asks that the standing of others trace back to them.
pub(super) const ESTABLISHED_FOR_TRACING: u32 = 3;
/// A regular whose past is unknown becomes established by conversing in this many different weeks.
pub(super) const WEEKS_TO_BE_ESTABLISHED: u32 = 8;
/// An author whom no established author has answered needs one partner in this many to be established.
const ONE_PARTNER_IN: usize = 4;
/// Up to this many of an author's seats are looked up one by one. For more, all the author's seats are listed.
const FEW_GROUPS: usize = 8;

/// An author's partners who are established in one group.
#[derive(Default)]
struct Sponsors {
    count: usize,
    have_answered: bool,
}

impl Graph {
    pub(super) fn count_news(&mut self, post: &KeptPost, step: Step) -> Result<()> {
        let author = post.author;
        if post.coming.epoch_day().is_none() || !self.policy.trace_standing {
            return Ok(());
        }
        for &group in &post.groups {
            if self.count_in_seat(author, group, step, |seat| &mut seat.news)?.crosses(1) {
                SEATED.set(&mut self.tables.disk, group, author, step.listing());
                step.apply_to(&mut self.tables.groups.edit(&self.tables.disk, group)?.seated);
            }
        }
        Ok(())
    }

    pub(super) fn count_conversing(&mut self, post: &KeptPost, step: Step) -> Result<()> {
        for &group in &post.groups {
            match post.coming.epoch_day() {
                Some(day) => self.count_week(post.author, group, day / 7, step)?,
                None => self.count_past(post.author, group, step)?,
            }
        }
        Ok(())
    }

    fn count_week(&mut self, author: AuthorNumber, group: GroupId, week: u32, step: Step) -> Result<()> {
        if !self.policy.trace_standing {
            return Ok(());
        }
        let in_week = self.tables.conversing_weeks.edit(&self.tables.disk, ((author, group), week))?;
        if step.apply_to(in_week).crosses(1) {
            self.count_in_seat(author, group, step, |seat| &mut seat.weeks)?;
        }
        Ok(())
    }

    pub(super) fn count_past(&mut self, author: AuthorNumber, group: GroupId, step: Step) -> Result<()> {
        if self.policy.trace_standing {
            self.count_in_seat(author, group, step, |seat| &mut seat.past)?;
        }
        Ok(())
    }

    fn count_in_seat(
        &mut self,
        author: AuthorNumber,
        group: GroupId,
        step: Step,
        count: fn(&mut Seat) -> &mut u32,
    ) -> Result<Counted> {
        let old = self.tables.seat(author, group)?;
        let mut new = old;
        let counted = step.apply_to(count(&mut new));
        self.change_seat(author, group, old, new)?;
        if counted.crosses(1) || counted.crosses(WEEKS_TO_BE_ESTABLISHED) {
            self.seats_to_check.insert((author, group));
        }
        Ok(counted)
    }

    fn change_seat(&mut self, author: AuthorNumber, group: GroupId, old: Seat, new: Seat) -> Result<()> {
        let tables = &mut self.tables;
        SEATS.set(&mut tables.disk, author, group, Some(new).filter(|new| *new != Seat::default()));
        if new.is_newcomer() != old.is_newcomer() {
            let new_in = &mut tables.seatings.edit(&tables.disk, author)?.new_in;
            if new.is_newcomer() {
                new_in.insert(group);
            } else {
                new_in.remove(&group);
            }
        }
        Ok(())
    }

    /// The first of an article's groups in which its author is rootless. History is never held to that.
    pub(super) fn rootless_in(&mut self, post: &KeptPost) -> Result<Option<GroupId>> {
        if post.coming.epoch_day().is_none() {
            return Ok(None);
        }
        let rootless_in = &self.tables.seating(post.author)?.rootless_in;
        Ok(post.groups.iter().copied().find(|group| rootless_in.contains(group)))
    }

    /// Brings seats up to date, after the counts or ranks of these authors have changed.
    pub(super) fn reseat(&mut self, changed: BTreeSet<AuthorNumber>) -> Result<()> {
        if !self.policy.trace_standing {
            return Ok(());
        }
        for &author in &changed {
            self.renew_footing(author)?;
        }
        let mut affected = BTreeSet::new();
        let seats = Vec::from_iter(std::mem::take(&mut self.seats_to_check));
        for of_one_author in seats.chunk_by(|one, next| one.0 == next.0) {
            self.establish(of_one_author, &mut affected)?;
        }
        for &author in changed.union(&affected) {
            self.trace(author)?;
        }
        Ok(())
    }

    /// Queues all of an author's seats, if the author's footing has changed.
    fn renew_footing(&mut self, author: AuthorNumber) -> Result<()> {
        let row = self.tables.author(author)?;
        let footing = Footing { is_old: row.rank == Rank::Old, is_vouched_for: self.is_vouched_for(&row) };
        let tables = &mut self.tables;
        if tables.seating(author)?.footing != footing {
            tables.seatings.edit(&tables.disk, author)?.footing = footing;
            self.seats_to_check.extend(SEATS.of(&tables.disk, author)?.into_iter().map(|(group, _)| (author, group)));
        }
        Ok(())
    }

    /// Takes seats of one author. Adds those to `affected` whose tracing may come out differently now.
    fn establish(&mut self, seats: &[(AuthorNumber, GroupId)], affected: &mut BTreeSet<AuthorNumber>) -> Result<()> {
        let (author, _) = seats[0];
        let Footing { is_old, is_vouched_for } = self.tables.seating(author)?.footing;
        let mut has_any_news = false;
        for &(_, group) in seats {
            let seat = self.tables.seat(author, group)?;
            let has_lasted = seat.past > 0 || seat.weeks >= WEEKS_TO_BE_ESTABLISHED;
            let is_established = (is_old && has_lasted) || (is_vouched_for && (seat.past > 0 || seat.news > 0));
            if is_established == seat.is_established {
                continue;
            }
            self.change_seat(author, group, seat, Seat { is_established, ..seat })?;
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

    fn trace(&mut self, author: AuthorNumber) -> Result<()> {
        let counts = self.tables.author(author)?;
        let needs_roots = counts.rank > Rank::Non && counts.local_answers == 0;
        let mut unproven = BTreeMap::new();
        if needs_roots {
            let Tables { seatings, groups, disk, .. } = &mut self.tables;
            for &group in &seatings.get(disk, author)?.new_in {
                if groups.get(disk, group)?.established >= ESTABLISHED_FOR_TRACING {
                    unproven.insert(group, Sponsors::default());
                }
            }
        }
        if !unproven.is_empty() {
            self.keep_unsponsored(author, &mut unproven)?;
        }
        let rootless_in: BTreeSet<_> = unproven.into_keys().collect();
        let tables = &mut self.tables;
        if tables.seating(author)?.rootless_in != rootless_in {
            tables.seatings.edit(&tables.disk, author)?.rootless_in = rootless_in;
            self.touched.extend(tables.articles_of(author)?);
        }
        Ok(())
    }

    /// Those of these groups in which an author is established.
    fn established_among(
        &mut self,
        author: AuthorNumber,
        groups: &BTreeMap<GroupId, Sponsors>,
    ) -> Result<Vec<GroupId>> {
        let mut seats = if self.tables.seating(author)?.footing == Footing::default() {
            Vec::new()
        } else if groups.len() <= FEW_GROUPS {
            groups.keys().map(|&group| Ok((group, self.tables.seat(author, group)?))).collect::<Result<_>>()?
        } else {
            SEATS.of(&self.tables.disk, author)?
        };
        seats.retain(|(group, seat)| seat.is_established && groups.contains_key(group));
        Ok(seats.into_iter().map(|(group, _)| group).collect())
    }

    /// Takes out the groups in which the author's partners give them roots.
    fn keep_unsponsored(&mut self, author: AuthorNumber, groups: &mut BTreeMap<GroupId, Sponsors>) -> Result<()> {
        let partners = PARTNERS.of(&self.tables.disk, author)?;
        for (partner, exchange) in &partners {
            for group in self.established_among(*partner, groups)? {
                let sponsors = groups.entry(group).or_default();
                sponsors.count += 1;
                sponsors.have_answered |= exchange.received > 0;
            }
        }
        let are_enough = |sponsors: &Sponsors| sponsors.count > 0 && sponsors.count * ONE_PARTNER_IN >= partners.len();
        groups.retain(|_, sponsors| !sponsors.have_answered && !are_enough(sponsors));
        Ok(())
    }
}
