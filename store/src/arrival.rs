//! Articles on their way in, and what becomes of each: duplicate, variant, or new and numbered.

use std::{
    collections::{BTreeSet, HashMap, HashSet, hash_map::Entry},
    sync::Arc,
};

use compeer_protocol::{Article, ArticleNumber, Edition, GroupName, Scope, ShortKey, Time, article::Overview};

use crate::{
    Origin, Result, Seq,
    archive::{ContentPrefix, Header, Kind, Numbers, content_prefix},
    index::{
        Index, Order, Status,
        rows::{Known, key},
    },
};

/// Differing copies kept of one article. Further ones count as duplicates.
const MAX_VARIANTS: usize = 16;
/// Group names that a store can know, listed or not: twenty times what Usenet has.
const MAX_GROUPS: usize = 1_000_000;

/// An article to be committed.
#[derive(Debug)]
pub struct Arrival {
    article: Article,
    pub(crate) overview: Overview<'static>,
    origin: Origin,
    /// The narrowest edition that is to hold it.
    pub edition: Edition,
    may_list: Arc<Scope>,
    /// From another server.
    old_numbers: Numbers,
    /// It is this store's own copy of an article that was withheld.
    pub(crate) is_restored: bool,
}

impl Arrival {
    /// Those of its groups that are in `may_list`, and new here, are added to the list of groups.
    pub fn new(article: Article, origin: Origin, may_list: Arc<Scope>) -> Self {
        Self {
            overview: Overview::of(&article.head(), article.id()),
            article,
            origin,
            edition: Edition::Pur,
            may_list,
            old_numbers: Numbers::default(),
            is_restored: false,
        }
    }

    /// Asks for the numbers in its `Xref` header. It gets those that have never meant another article here.
    pub fn keeping_numbers(mut self) -> Self {
        self.old_numbers = Numbers(self.article.head().xref_numbers());
        self
    }

    /// Whether it is from [`Store::withheld_copy`](crate::Store::withheld_copy), and so may pass its tombstone.
    pub fn is_restored(&self) -> bool {
        self.is_restored
    }

    /// How it came.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The article.
    pub fn article(&self) -> &Article {
        &self.article
    }
}

/// What became of an [`Arrival`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It was new.
    Stored,
    /// The same copy is held.
    Duplicate,
    /// Another copy is held; this one is kept beside it.
    Variant,
    /// It has a tombstone.
    Removed,
    /// It would take the store past its limit of groups, or a group past the last number.
    NoRoom,
    /// The operator's policy kept it from the store.
    Declined,
}

/// The decisions for one batch, made before anything is written.
#[derive(Default)]
pub(crate) struct Plan<'a> {
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) records: Vec<(Header, &'a Arrival)>,
    pub(crate) groups_to_list: BTreeSet<&'a GroupName>,
    /// Of the keys met in this batch, the content of every copy.
    copies: HashMap<ShortKey, Vec<ContentPrefix>>,
    last_numbers: HashMap<&'a GroupName, ArticleNumber>,
    drawn: HashSet<(&'a GroupName, ArticleNumber)>,
}

impl<'a> Plan<'a> {
    pub(crate) fn new(index: &Index, arrivals: &'a [Arrival], first: Seq, now: Time) -> Result<Self> {
        let mut plan = Self::default();
        for arrival in arrivals {
            let article = &arrival.article;
            let mut outcome = plan.compare(index, arrival)?;
            let numbers = match outcome {
                Outcome::Stored => plan.draw_numbers(index, arrival)?,
                Outcome::Variant => Some(Numbers::default()),
                _ => None,
            };
            if let Some(numbers) = numbers {
                plan.copies.entry(article.key().short()).or_default().push(content_prefix(article.content_hash()));
                let header = Header {
                    kind: if outcome == Outcome::Stored { Kind::Article } else { Kind::Variant },
                    seq: Seq(first.0 + plan.records.len() as u64),
                    id: article.id().clone(),
                    arrived: now,
                    day: article.day(),
                    origin: arrival.origin.clone(),
                    edition: arrival.edition,
                    numbers,
                };
                plan.records.push((header, arrival));
            } else if outcome == Outcome::Stored {
                outcome = Outcome::NoRoom;
            }
            plan.outcomes.push(outcome);
        }
        Ok(plan)
    }

    fn compare(&mut self, index: &Index, arrival: &Arrival) -> Result<Outcome> {
        let article = &arrival.article;
        let (key, content) = (article.key().short(), content_prefix(article.content_hash()));
        let copies = match self.copies.entry(key) {
            Entry::Occupied(met) => met.into_mut(),
            Entry::Vacant(unmet) => {
                let mut copies = match index.known(key)? {
                    None => return Ok(Outcome::Stored),
                    Some(Known::Removed) if arrival.is_restored && index.is_withheld(key)? => {
                        return Ok(Outcome::Stored);
                    }
                    Some(Known::Removed) => return Ok(Outcome::Removed),
                    Some(Known::Held(held)) if held.content == content => return Ok(Outcome::Duplicate),
                    Some(Known::Held(held)) => vec![held.content],
                };
                for row in index.kv.range(&key::variant(key, [0; 16]), &key::variant(key, [0xff; 16]), Order::Up) {
                    copies.extend(row?.0.last_chunk());
                }
                unmet.insert(copies)
            }
        };
        Ok(if copies.contains(&content) || copies.len() > MAX_VARIANTS { Outcome::Duplicate } else { Outcome::Variant })
    }

    fn draw_numbers(&mut self, index: &Index, arrival: &'a Arrival) -> Result<Option<Numbers>> {
        let Arrival { article, may_list, .. } = arrival;
        let is_full = index.groups.states().len() + self.last_numbers.len() >= MAX_GROUPS;
        if is_full && article.groups().iter().any(|name| index.groups.named(name.as_str()).is_none()) {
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

    fn last_number(&self, index: &Index, name: &GroupName) -> ArticleNumber {
        let stored = || index.groups.named(name.as_str()).map(|(_, state)| state.last);
        self.last_numbers.get(name).copied().or_else(stored).unwrap_or_default()
    }

    /// The number that the article brings for a group, if it is free.
    fn old_number(&self, index: &Index, arrival: &Arrival, name: &GroupName) -> Result<Option<ArticleNumber>> {
        let Some(&(_, number)) = arrival.old_numbers.0.iter().find(|(group, _)| group == name) else { return Ok(None) };
        let was_used = match index.groups.named(name.as_str()) {
            Some((id, state)) => number <= state.retired || index.kv.get(&key::number(id, number))?.is_some(),
            None => false,
        };
        Ok((number.can_be_kept() && !was_used && !self.drawn.contains(&(name, number))).then_some(number))
    }
}
