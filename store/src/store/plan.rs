//! Decides what becomes of each article in a batch, and draws its numbers, before anything is written.

use std::collections::BTreeSet;

use compeer_protocol::{ArticleNumber, ContentPrefix, Edition, GroupName, ShortKey, Time};
use foldhash::{HashMap, HashSet};

use super::arrival::{Arrival, Outcome};
use crate::{
    archive::{
        event::{Event, Loss},
        record::{Header, Kind, Numbers},
    },
    base::{error::Result, position::Seq},
    index::{
        articles::Index,
        groups::Status,
        name_shares::{NameShares, Share},
        rows::{Held, Known, key},
    },
};

/// Differing copies kept of one article. Further ones count as duplicates.
const MAX_VARIANTS: usize = 16;
/// Group names that a store can know, also those that no source's share is charged for.
const MAX_GROUPS: usize = 2_000_000;

/// What is to be done with one arrival.
enum Verdict {
    Drop(Outcome),
    Add,
    KeepBeside,
    Replace(Held),
    Repair(Loss),
}

/// The decisions for one batch, made before anything is written.
#[derive(Default)]
pub(crate) struct Plan<'a> {
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) records: Vec<(Header, &'a Arrival)>,
    pub(crate) groups_to_list: BTreeSet<&'a GroupName>,
    /// For after the records: they give repaired and replaced articles the rest of their numbers back.
    pub(crate) moves: Vec<Event>,
    /// The content of each article's records in this batch, and whether one of those is to be served.
    copies: HashMap<ShortKey, (Vec<ContentPrefix>, bool)>,
    last_numbers: HashMap<&'a GroupName, ArticleNumber>,
    drawn: HashSet<(&'a GroupName, ArticleNumber)>,
    /// The names that this batch brings.
    new_names: HashSet<&'a GroupName>,
    /// The index's shares with those names charged, once there are any.
    shares: Option<NameShares>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(index: &Index, arrivals: &'a [Arrival], first: Seq, now: Time) -> Result<Self> {
        let mut plan = Self::default();
        for arrival in arrivals {
            let (article, mut origin) = (&arrival.article, arrival.origin.clone());
            let (outcome, kind, edition, numbers) = match plan.compare(index, arrival)? {
                Verdict::Drop(outcome) => (outcome, None, arrival.edition, Numbers::default()),
                Verdict::KeepBeside => (Outcome::Variant, Some(Kind::Variant), arrival.edition, Numbers::default()),
                Verdict::Add => match plan.draw_numbers(index, arrival)? {
                    Some(numbers) => (Outcome::Stored, Some(Kind::Article), arrival.edition, numbers),
                    None => (Outcome::NoRoom, None, arrival.edition, Numbers::default()),
                },
                Verdict::Replace(held) => {
                    // In case the record that it replaces is ever lost.
                    let (edition, numbers) = plan.keep_numbers(arrival, index.loss_of(&held)?, Edition::Cur);
                    (Outcome::Preferred, Some(Kind::Preferred), edition, numbers)
                }
                Verdict::Repair(loss) => {
                    let (edition, numbers) = plan.keep_numbers(arrival, loss, arrival.edition);
                    // Its news has gone out once already.
                    origin.live = false;
                    (Outcome::Stored, Some(Kind::Article), edition, numbers)
                }
            };
            if let Some(kind) = kind {
                let (copies, is_served) = plan.copies.entry(article.key().short()).or_default();
                copies.push(article.content_hash().prefix());
                *is_served |= kind != Kind::Variant;
                let (seq, id, day) = (Seq(first.0 + plan.records.len() as u64), article.id().clone(), article.day());
                plan.records.push((Header { kind, seq, id, arrived: now, day, origin, edition, numbers }, arrival));
            }
            plan.outcomes.push(outcome);
        }
        Ok(plan)
    }

    /// Gives the edition and numbers for the record, and plans the moves that restore the rest, down to `narrowest`.
    fn keep_numbers(
        &mut self,
        arrival: &Arrival,
        Loss { mut entries, .. }: Loss,
        narrowest: Edition,
    ) -> (Edition, Numbers) {
        let (key, later) = (arrival.article.key(), entries.drain(1..).filter(|(edition, _)| edition.holds(narrowest)));
        self.moves.extend(later.map(|(edition, numbers)| Event::Move { key, edition, numbers }));
        let (edition, numbers) = entries.swap_remove(0);
        (edition.max(narrowest), numbers)
    }

    fn compare(&self, index: &Index, arrival: &Arrival) -> Result<Verdict> {
        let (key, content) = (arrival.article.key().short(), arrival.article.content_hash().prefix());
        let (in_batch, is_served) =
            self.copies.get(&key).map_or((&[][..], false), |(copies, is_served)| (copies, *is_served));
        let may_replace = |numbers: &Numbers| {
            arrival.is_preferred
                && BTreeSet::from_iter(arrival.article.filed_in()) == numbers.0.iter().map(|(group, _)| group).collect()
        };
        let known = index.known(key)?;
        let is_cancelled = known.is_some() && index.is_cancelled(key, content, &arrival.locks)?;
        match (known, index.loss(key)?) {
            (Some(Known::Held(held)), _) if held.content == content => return Ok(Verdict::Drop(Outcome::Duplicate)),
            _ if is_cancelled => return Ok(Verdict::Drop(Outcome::Removed)),
            _ if is_served => {}
            (Some(Known::Held(held)), _) if may_replace(&index.named(&held.entries[0])) => {
                return Ok(Verdict::Replace(held));
            }
            (Some(Known::Held(_)), _) => {}
            (Some(Known::Cancelled), _) => return Ok(Verdict::Add),
            (Some(_), _) if arrival.is_restored && index.is_withheld(key)? => return Ok(Verdict::Add),
            (Some(_), _) => return Ok(Verdict::Drop(Outcome::Removed)),
            (None, Some(loss)) if loss.content == content || may_replace(&loss.entries[0].1) => {
                return Ok(Verdict::Repair(loss));
            }
            (None, Some(_)) => {}
            (None, None) => return Ok(Verdict::Add),
        }
        let copies: BTreeSet<_> = index.copies(key)?.into_iter().map(|copy| copy.1).chain(in_batch.to_vec()).collect();
        let is_spare = copies.contains(&content) || copies.len() >= MAX_VARIANTS + usize::from(is_served);
        Ok(if is_spare { Verdict::Drop(Outcome::Duplicate) } else { Verdict::KeepBeside })
    }

    fn draw_numbers(&mut self, index: &Index, arrival: &'a Arrival) -> Result<Option<Numbers>> {
        let Arrival { article, may_list, .. } = arrival;
        if !self.take_new_names(index, arrival) {
            return Ok(None);
        }
        let mut numbers = Numbers::default();
        for name in article.filed_in() {
            let last = self.last_number(index, name);
            match self.old_number(index, arrival, name)? {
                Some(number) => numbers.0.push((name.clone(), number)),
                None if last < ArticleNumber::MAX => numbers.0.push((name.clone(), last.next())),
                None => return Ok(None),
            }
        }
        for (name, &(_, number)) in article.filed_in().iter().zip(&numbers.0) {
            self.last_numbers.insert(name, self.last_number(index, name).max(number));
            self.drawn.insert((name, number));
            let is_unlisted =
                index.groups.named(name.as_str()).is_none_or(|(_, state)| state.status == Status::Unlisted);
            self.groups_to_list
                .extend((is_unlisted && !arrival.is_restored && may_list.has_group(name)).then_some(name));
        }
        Ok(Some(numbers))
    }

    /// Charges the names that an article brings to its source. Gives false if there is no room for them.
    fn take_new_names(&mut self, index: &Index, arrival: &'a Arrival) -> bool {
        let is_new = |name: &&GroupName| index.groups.named(name.as_str()).is_none() && !self.new_names.contains(name);
        let names: Vec<_> = arrival.article.groups().iter().filter(is_new).collect();
        if names.is_empty() {
            return true;
        }
        let share = Share::of(&arrival.origin.source, names.len());
        let shares = self.shares.get_or_insert_with(|| index.groups.shares().clone());
        let known = index.groups.count() + self.new_names.len();
        if known + names.len() > MAX_GROUPS || !shares.has_room(share, names.len()) {
            return false;
        }
        shares.charge(share, names.len());
        self.new_names.extend(names);
        true
    }

    fn last_number(&self, index: &Index, name: &GroupName) -> ArticleNumber {
        self.last_numbers.get(name).copied().unwrap_or_else(|| index.last_number(name.as_str()))
    }

    /// The number that the article brings for a group, if it is free.
    fn old_number(&self, index: &Index, arrival: &Arrival, name: &GroupName) -> Result<Option<ArticleNumber>> {
        let Some(&(_, number)) = arrival.old_numbers.0.iter().find(|(group, _)| group == name) else { return Ok(None) };
        let was_used = match index.groups.named(name.as_str()) {
            Some((id, state)) => number <= state.retired || index.kv.get(&key::number(id, number))?.is_some(),
            None => false,
        };
        let is_free = number.can_be_kept() && number > index.progress.floor && !was_used;
        Ok((is_free && !self.drawn.contains(&(name, number))).then_some(number))
    }
}
