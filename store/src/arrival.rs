//! Articles on their way in, and what becomes of each: duplicate, variant, or new and numbered.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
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
    may_list: Arc<Scope>,
}

impl Arrival {
    /// Those of its groups that are in `may_list`, and new here, are added to the list of groups.
    pub fn new(article: Article, origin: Origin, may_list: Arc<Scope>) -> Self {
        Self { overview: Overview::of(&article.head(), article.id()), article, origin, may_list }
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
}

impl<'a> Plan<'a> {
    pub(crate) fn new(index: &Index, arrivals: &'a [Arrival], first: Seq, now: Time) -> Result<Self> {
        let mut plan = Self::default();
        for arrival in arrivals {
            let article = &arrival.article;
            let mut outcome = plan.compare(index, article)?;
            let numbers = match outcome {
                Outcome::Stored => plan.draw_numbers(index, arrival),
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
                    // No author has a standing, and unknown authors are in Pur.
                    edition: Edition::Pur,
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

    fn compare(&mut self, index: &Index, article: &Article) -> Result<Outcome> {
        let (key, content) = (article.key().short(), content_prefix(article.content_hash()));
        let copies = match self.copies.entry(key) {
            Entry::Occupied(met) => met.into_mut(),
            Entry::Vacant(unmet) => {
                let mut copies = match index.known(key)? {
                    None => return Ok(Outcome::Stored),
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

    fn draw_numbers(&mut self, index: &Index, arrival: &'a Arrival) -> Option<Numbers> {
        let mut numbers = Numbers::default();
        let mut unlisted = Vec::new();
        for name in arrival.article.groups() {
            let state = index.groups.named(name.as_str()).map(|(_, state)| state);
            let last = self.last_numbers.get(name).or(state.map(|state| &state.last)).copied().unwrap_or_default();
            let is_one_too_many =
                state.is_none() && index.groups.states().len() + self.last_numbers.len() >= MAX_GROUPS;
            if is_one_too_many || last >= ArticleNumber::MAX {
                return None;
            }
            if state.is_none_or(|state| state.status == Status::Unlisted) && arrival.may_list.has_group(name) {
                unlisted.push(name);
            }
            numbers.0.push((name.clone(), last.next()));
        }
        self.last_numbers.extend(arrival.article.groups().iter().zip(numbers.0.iter().map(|&(_, number)| number)));
        self.groups_to_list.extend(unlisted);
        Some(numbers)
    }
}
