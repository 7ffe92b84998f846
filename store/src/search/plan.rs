//! Turns a query into the lookups that are made in each segment.

use std::ops::RangeInclusive;

use compeer_protocol::{Edition, GroupName, ShortKey, Wildmat};
use tantivy::{
    Searcher, Term,
    query::{Bm25Weight, EnableScoring, PhrasePrefixQuery, PhraseQuery, Query as _, TermSetQuery, Weight},
    schema::Field,
};

use super::{
    query::{Condition, Letters, Query, ThreadId, Zone},
    term_range::TermRange,
};
use crate::{base::error::Result, index::search::schema::FIELDS, view::scoped::View};

/// Up to this many groups are looked up one by one. More are looked up in one pass through the dictionary.
const MAX_SINGLE_GROUPS: usize = 16;
/// The last part of a word such as `call/c*` stands for at most this many words of a segment.
const MAX_ENDINGS: u32 = 20_000;

/// A query, ready to be put to each segment.
pub(super) struct Plan {
    /// An article must be found by at least one lookup of each list.
    pub(super) wanted: Vec<Vec<Lookup>>,
    /// An article must be found by none of these lookups.
    pub(super) unwanted: Vec<Lookup>,
    /// Whether the query has only one word or phrase that is scored, which then gives an article its whole score.
    pub(super) has_one_phrase: bool,
}

/// One way to find articles in a segment.
pub(super) enum Lookup {
    /// The articles that have a word, a group or an author. With `scoring`, the term adds to their scores.
    Term {
        term: Term,
        scoring: Option<Bm25Weight>,
    },
    /// The articles that tantivy finds for a phrase, or for a large set of groups.
    Delegated {
        weight: Box<dyn Weight>,
        is_scored: bool,
    },
    /// The articles in a range of days, by their codes.
    Days(RangeInclusive<u32>),
    Terms(TermRange),
    Key(ShortKey),
    Thread(ThreadId),
    Nested(Plan),
}

impl Plan {
    /// Unless `is_scored` is set, every match has a score of 0.
    pub(super) fn of(query: &Query, is_scored: bool, view: &View, searcher: &Searcher) -> Result<Self> {
        Planner { view, searcher, has_one_phrase: query.phrases().count() == 1 }.plan(query, is_scored)
    }
}

struct Planner<'a> {
    view: &'a View,
    searcher: &'a Searcher,
    has_one_phrase: bool,
}

impl Planner<'_> {
    fn plan(&self, query: &Query, is_scored: bool) -> Result<Plan> {
        let wanted = query.wanted.iter().map(|choices| self.any_of(choices, is_scored));
        Ok(Plan {
            wanted: wanted.collect::<Result<_>>()?,
            unwanted: self.any_of(&query.unwanted, false)?,
            has_one_phrase: self.has_one_phrase,
        })
    }

    fn any_of(&self, conditions: &[Condition], is_scored: bool) -> Result<Vec<Lookup>> {
        let mut lookups = Vec::new();
        for condition in conditions {
            lookups.extend(self.condition(condition, is_scored)?);
        }
        Ok(lookups)
    }

    /// An article meets the condition if any of the lookups finds it.
    fn condition(&self, condition: &Condition, is_scored: bool) -> Result<Vec<Lookup>> {
        let fields = &*FIELDS;
        Ok(match condition {
            // Quoted words add nothing to the score, so whoever said something comes before all who repeat it.
            Condition::Words(Zone::Text, words) => vec![
                self.phrase(fields.own, words, is_scored)?,
                self.phrase(fields.quoted, words, false)?,
                self.phrase(fields.subject, words, false)?,
            ],
            Condition::Words(Zone::Subject, words) => vec![self.phrase(fields.subject, words, false)?],
            Condition::Words(Zone::From, words) => vec![self.phrase(fields.from, words, false)?],
            Condition::Prefix(zone, prefix) => fields_of(*zone)
                .into_iter()
                .map(|field| Lookup::Terms(TermRange::starting_with(field, prefix)))
                .collect(),
            Condition::OpenPhrase(zone, words, prefix) => fields_of(*zone)
                .into_iter()
                .map(|field| self.open_phrase(field, words, prefix))
                .collect::<Result<_>>()?,
            Condition::IdOrWords(key, words) => match self.view.find(*key)? {
                Some(_) => vec![Lookup::Key(*key)],
                None => self.condition(&Condition::Words(Zone::Text, words.clone()), is_scored)?,
            },
            Condition::MayContain(letters) => may_contain(letters),
            Condition::Thread(thread) => vec![Lookup::Thread(*thread)],
            Condition::Arrived(codes) => vec![Lookup::Terms(TermRange::of_numbers(fields.arrived, codes))],
            Condition::Nested(query) => vec![Lookup::Nested(self.plan(query, is_scored)?)],
            Condition::Author(id) => {
                vec![unscored(Term::from_field_u64(fields.author, u64::from_be_bytes(*id.as_bytes())))]
            }
            Condition::Group(name) => {
                let id = self.view.lens().index.groups.named(name.as_str()).map(|(id, _)| id.0);
                self.groups(Vec::from_iter(id))?
            }
            Condition::Groups(wildmat) => {
                let lens = self.view.lens();
                let groups = lens.index.groups.by_name().filter(|(id, group)| {
                    group.extents[Edition::Raw as usize].count > 0
                        && lens.has_group(*id)
                        && matches_in_lower_case(wildmat, &group.name)
                });
                let ids = groups.map(|(id, _)| id.0).collect();
                drop(lens);
                self.groups(ids)?
            }
            Condition::Days(codes) => vec![Lookup::Days(codes.clone())],
        })
    }

    fn phrase(&self, field: Field, words: &[String], is_scored: bool) -> Result<Lookup> {
        let terms: Vec<_> = words.iter().map(|word| Term::from_field_text(field, word)).collect();
        if let [term] = &terms[..] {
            let scoring = if is_scored { Some(Bm25Weight::for_terms(self.searcher, &terms)?) } else { None };
            return Ok(Lookup::Term { term: term.clone(), scoring });
        }
        Ok(Lookup::Delegated { weight: PhraseQuery::new(terms).weight(self.scoring(is_scored))?, is_scored })
    }

    fn open_phrase(&self, field: Field, words: &[String], prefix: &str) -> Result<Lookup> {
        let terms = words.iter().map(String::as_str).chain([prefix]).map(|word| Term::from_field_text(field, word));
        let mut query = PhrasePrefixQuery::new(terms.collect());
        query.set_max_expansions(MAX_ENDINGS);
        Ok(Lookup::Delegated { weight: query.weight(self.scoring(false))?, is_scored: false })
    }

    fn groups(&self, ids: Vec<u32>) -> Result<Vec<Lookup>> {
        let terms = ids.iter().map(|&id| Term::from_field_u64(FIELDS.group, id.into()));
        if ids.len() <= MAX_SINGLE_GROUPS {
            return Ok(terms.map(unscored).collect());
        }
        Ok(vec![Lookup::Delegated { weight: TermSetQuery::new(terms).weight(self.scoring(false))?, is_scored: false }])
    }

    fn scoring(&self, is_scored: bool) -> EnableScoring<'_> {
        if is_scored {
            EnableScoring::enabled_from_searcher(self.searcher)
        } else {
            EnableScoring::disabled_from_searcher(self.searcher)
        }
    }
}

fn fields_of(zone: Zone) -> Vec<Field> {
    match zone {
        Zone::Text => vec![FIELDS.own, FIELDS.quoted, FIELDS.subject],
        Zone::Subject => vec![FIELDS.subject],
        Zone::From => vec![FIELDS.from],
    }
}

fn unscored(term: Term) -> Lookup {
    Lookup::Term { term, scoring: None }
}

fn may_contain(Letters { text, starts_a_word }: &Letters) -> Vec<Lookup> {
    let words_in = |field| {
        let range =
            if *starts_a_word { TermRange::starting_with(field, text) } else { TermRange::containing(field, text) };
        Lookup::Terms(range)
    };
    vec![words_in(FIELDS.own), words_in(FIELDS.quoted), unscored(Term::from_field_bool(FIELDS.is_abridged, true))]
}

fn matches_in_lower_case(wildmat: &Wildmat, name: &GroupName) -> bool {
    if !name.as_str().bytes().any(|byte| byte.is_ascii_uppercase()) {
        return wildmat.matches(name);
    }
    name.as_str().to_ascii_lowercase().parse().is_ok_and(|name| wildmat.matches(&name))
}
