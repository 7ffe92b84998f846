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
        rows::{Held, Known},
        tables::{CHOICES, NUMBERS},
    },
};

/// At most this many differing copies of one article are kept. Further ones count as duplicates.
const MAX_VARIANTS: usize = 16;
/// A store knows at most this many group names, counting those that no source's share is charged for.
const MAX_GROUPS: usize = 2_000_000;

/// What is to be done with one arrival.
enum Verdict {
    /// Nothing is written.
    Drop(Outcome),
    /// The article is new.
    Add,
    /// The copy is kept as a variant.
    KeepBeside,
    /// The copy is served in place of this one, by a record of this kind.
    Replace(Held, Kind),
    /// The copy takes the place of this lost record.
    Repair(Loss),
    /// The article was shed when it had these numbers.
    Return(Vec<(Edition, Numbers)>),
}

/// The decisions for one batch, made before anything is written.
#[derive(Default)]
pub(crate) struct Plan<'a> {
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) records: Vec<(Header, &'a Arrival)>,
    pub(crate) groups_to_list: BTreeSet<&'a GroupName>,
    /// These events follow the records. They give repaired and replaced articles the rest of their numbers back.
    pub(crate) moves: Vec<Event>,
    copies: HashMap<ShortKey, PlannedCopies>,
    last_numbers: HashMap<&'a GroupName, ArticleNumber>,
    drawn: HashSet<(&'a GroupName, ArticleNumber)>,
    /// The group names that this batch brings.
    new_names: HashSet<&'a GroupName>,
    /// A copy of the index's shares with the new names charged to them. It is made when the first new name comes.
    shares: Option<NameShares>,
}

/// The records that one batch has of one article.
#[derive(Default)]
struct PlannedCopies {
    contents: Vec<ContentPrefix>,
    /// Whether one of the records is to be served.
    is_served: bool,
}

impl<'a> Plan<'a> {
    /// Plans a batch whose first record will have the sequence number `first`.
    pub(crate) fn new(index: &Index, arrivals: &'a [Arrival], first: Seq, now: Time) -> Result<Self> {
        let mut plan = Self::default();
        for arrival in arrivals {
            let seq = Seq(first.0 + plan.records.len() as u64);
            let outcome = plan.add(index, arrival, seq, now)?;
            plan.outcomes.push(outcome);
        }
        Ok(plan)
    }

    /// Decides on one arrival, and plans its record if it is to have one.
    fn add(&mut self, index: &Index, arrival: &'a Arrival, seq: Seq, now: Time) -> Result<Outcome> {
        let article = &arrival.article;
        let mut origin = arrival.origin.clone();
        let new_kind = if arrival.is_outline() { Kind::Outline } else { Kind::Article };
        let (kind, edition, numbers) = match self.judge(index, arrival)? {
            Verdict::Drop(outcome) => return Ok(outcome),
            Verdict::KeepBeside => (Kind::Variant, arrival.edition, Numbers::default()),
            Verdict::Add => match self.draw_numbers(index, arrival)? {
                Some(numbers) => (new_kind, arrival.edition, numbers),
                None => return Ok(Outcome::NoRoom),
            },
            Verdict::Return(old) => {
                let Some(entries) = self.complete_numbers(index, arrival, old) else { return Ok(Outcome::NoRoom) };
                let (edition, numbers) = self.keep_numbers(arrival, entries, arrival.edition);
                (new_kind, edition, numbers)
            }
            Verdict::Replace(held, kind) => {
                let old = index.named_entries(&held);
                let Some(entries) = self.complete_numbers(index, arrival, old) else { return Ok(Outcome::NoRoom) };
                // The new record repeats the numbers, in case the one that it replaces is ever lost.
                let (edition, numbers) = self.keep_numbers(arrival, entries, Edition::Cur);
                (kind, edition, numbers)
            }
            Verdict::Repair(loss) => {
                let (edition, numbers) = self.keep_numbers(arrival, loss.entries, arrival.edition);
                // The article has gone out as news once already.
                origin.live = false;
                (Kind::Article, edition, numbers)
            }
        };
        let copies = self.copies.entry(article.key().short()).or_default();
        copies.contents.push(arrival.digest.content);
        copies.is_served |= kind != Kind::Variant;
        let header =
            Header { kind, seq, id: article.id().clone(), arrived: now, day: article.day(), origin, edition, numbers };
        self.records.push((header, arrival));
        Ok(match kind {
            Kind::Article | Kind::Outline => Outcome::Stored,
            Kind::Variant => Outcome::Variant,
            Kind::Preferred | Kind::Chosen => Outcome::Preferred,
        })
    }

    /// Gives the edition and the old numbers for a record, and plans the moves that restore the article's other
    /// numbers, in editions down to `narrowest`.
    fn keep_numbers(
        &mut self,
        arrival: &Arrival,
        mut entries: Vec<(Edition, Numbers)>,
        narrowest: Edition,
    ) -> (Edition, Numbers) {
        let (first_edition, first_numbers) = entries.remove(0);
        let mut reached = first_edition.max(narrowest);
        for (edition, numbers) in entries {
            let edition = edition.max(narrowest);
            if edition < reached {
                self.moves.push(Event::Move { key: arrival.article.key(), edition, numbers });
                reached = edition;
            }
        }
        (first_edition.max(narrowest), first_numbers)
    }

    /// Fits the numbers that an article has had to the groups of its arrival, since an outline or a rival may name others.
    /// Gives `None` if there is no room for its names or numbers.
    fn complete_numbers(
        &mut self,
        index: &Index,
        arrival: &'a Arrival,
        old: Vec<(Edition, Numbers)>,
    ) -> Option<Vec<(Edition, Numbers)>> {
        if !self.take_new_names(index, arrival) {
            return None;
        }
        let mut entries = Vec::new();
        for (edition, old_numbers) in old {
            let mut numbers = Numbers::default();
            for name in arrival.article.filed_in() {
                let last = self.last_number(index, name);
                let number = match old_numbers.0.iter().find(|(group, _)| group == name) {
                    Some(&(_, number)) => number,
                    None if last < ArticleNumber::MAX => last.next(),
                    None => return None,
                };
                self.note_drawn(index, arrival, name, number);
                numbers.0.push((name.clone(), number));
            }
            entries.push((edition, numbers));
        }
        Some(entries)
    }

    /// An outline is stored only if the store has nothing else of its article, and has not taken it down.
    fn judge_outline(&self, index: &Index, key: ShortKey) -> Result<Verdict> {
        if self.copies.contains_key(&key) || index.held(key)?.is_some() || index.loss(key)?.is_some() {
            return Ok(Verdict::Drop(Outcome::Duplicate));
        }
        if matches!(index.known(key)?, Some(Known::Removed)) {
            return Ok(Verdict::Drop(Outcome::Removed));
        }
        Ok(index.old_numbers(key)?.map_or(Verdict::Add, Verdict::Return))
    }

    /// Compares an arrival with what the index, and the batch so far, have under its id.
    fn judge(&self, index: &Index, arrival: &Arrival) -> Result<Verdict> {
        let key = arrival.article.key().short();
        if arrival.is_outline() {
            return self.judge_outline(index, key);
        }
        let content = arrival.digest.content;
        let known = index.known(key)?;
        let is_cancelled = known.is_some() && index.is_cancelled(key, content, &arrival.digest.locks)?;
        let loss = index.loss(key)?;
        if let Some(Known::Held(held)) = &known
            && held.content == content
            && !self.is_new_choice(index, arrival, held)?
        {
            return Ok(Verdict::Drop(Outcome::Duplicate));
        }
        if is_cancelled {
            return Ok(Verdict::Drop(Outcome::Removed));
        }
        if self.copies.get(&key).is_some_and(|planned| planned.is_served) {
            return self.judge_other_copy(index, key, content);
        }
        Ok(match (known, loss) {
            (Some(Known::Held(held)), _) => match arrival.replaces_as {
                Some(kind) => Verdict::Replace(held, kind),
                None => self.judge_other_copy(index, key, content)?,
            },
            (Some(Known::Cancelled), _) => Verdict::Add,
            (Some(_), _) if arrival.is_restored && index.is_withheld(key)? => Verdict::Add,
            (Some(_), _) => Verdict::Drop(Outcome::Removed),
            (None, Some(loss)) if loss.content == content => Verdict::Repair(loss),
            (None, Some(loss)) if arrival.replaces_as.is_some() && has_same_groups(arrival, &loss.entries[0].1) => {
                Verdict::Repair(loss)
            }
            (None, Some(_)) => self.judge_other_copy(index, key, content)?,
            (None, None) => index.old_numbers(key)?.map_or(Verdict::Add, Verdict::Return),
        })
    }

    /// Whether the operator prefers the served copy to its rivals, which takes a record if it is to outlast the rule.
    fn is_new_choice(&self, index: &Index, arrival: &Arrival, held: &Held) -> Result<bool> {
        let is_preferred = arrival.replaces_as == Some(Kind::Preferred) && !held.variants.is_empty();
        Ok(is_preferred
            && !self.copies.contains_key(&held.key)
            && CHOICES.get(&index.kv, held.key)? != Some(held.content))
    }

    /// A copy that will not be served is kept as a variant, unless it is known or the article has enough of them.
    fn judge_other_copy(&self, index: &Index, key: ShortKey, content: ContentPrefix) -> Result<Verdict> {
        let mut contents: BTreeSet<_> = index.copies(key)?.into_iter().map(|(_, content)| content).collect();
        let mut max_copies = MAX_VARIANTS;
        if let Some(planned) = self.copies.get(&key) {
            contents.extend(&planned.contents);
            max_copies += usize::from(planned.is_served);
        }
        let is_spare = contents.contains(&content) || contents.len() >= max_copies;
        Ok(if is_spare { Verdict::Drop(Outcome::Duplicate) } else { Verdict::KeepBeside })
    }

    /// Numbers an article in each of its groups. Gives `None` if there is no room for its names or numbers.
    fn draw_numbers(&mut self, index: &Index, arrival: &'a Arrival) -> Result<Option<Numbers>> {
        let article = &arrival.article;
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
            self.note_drawn(index, arrival, name, number);
        }
        Ok(Some(numbers))
    }

    /// Notes that an arrival has a number in a group, which is listed if the arrival may list it.
    fn note_drawn(&mut self, index: &Index, arrival: &Arrival, name: &'a GroupName, number: ArticleNumber) {
        self.last_numbers.insert(name, self.last_number(index, name).max(number));
        self.drawn.insert((name, number));
        let is_unlisted = index.groups.named(name.as_str()).is_none_or(|(_, state)| state.status == Status::Unlisted);
        if is_unlisted && !arrival.is_restored && arrival.may_list.has_group(name) {
            self.groups_to_list.insert(name);
        }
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
            Some((id, state)) => number <= state.retired || NUMBERS.has(&index.kv, (id, number))?,
            None => false,
        };
        let is_free = number.can_be_kept() && number > index.progress.floor && !was_used;
        Ok((is_free && !self.drawn.contains(&(name, number))).then_some(number))
    }
}

/// Whether an arrival is filed in exactly the groups that these numbers are for.
fn has_same_groups(arrival: &Arrival, numbers: &Numbers) -> bool {
    let numbered_in: BTreeSet<_> = numbers.0.iter().map(|(group, _)| group).collect();
    BTreeSet::from_iter(arrival.article.filed_in()) == numbered_in
}
