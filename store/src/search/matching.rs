//! Finds the articles of a view that meet a query.

use std::sync::Arc;

use compeer_protocol::Edition;
use tantivy::{
    Executor, Score, SegmentReader, Term,
    query::{
        AllQuery, BooleanQuery, ConstScoreQuery, EnableScoring, Occur, PhraseQuery, RangeQuery, TermQuery,
        TermSetQuery, Weight,
    },
    schema::{Field, IndexRecordOption},
};

use super::query::{Condition, Query, Zone};
use crate::{
    base::error::Result,
    index::search::{
        catalogue::Snapshot,
        columns::{Columns, Match},
        schema::FIELDS,
    },
    view::scoped::View,
};

/// Each search has this many threads of its own, so that a slow one holds up no other.
const THREADS: usize = 4;

type Compiled = Box<dyn tantivy::query::Query>;

/// The index as it is at one moment, seen through a view.
pub(super) struct Matcher<'a> {
    view: &'a View,
    pub(super) snapshot: Snapshot,
    /// The columns of each segment, in the order of the searcher's segments.
    columns: Vec<Arc<Columns>>,
}

#[derive(Clone, Copy)]
pub(super) struct Segment<'a> {
    pub(super) reader: &'a SegmentReader,
    pub(super) columns: &'a Columns,
}

/// A query, ready to be put to each segment.
pub(super) struct Plan {
    weight: Box<dyn Weight>,
    /// If this is false, every score is 0.
    is_scored: bool,
}

impl<'a> Matcher<'a> {
    pub(super) fn of(view: &'a View) -> Result<Self> {
        let catalogue = view.store.catalogue()?;
        let snapshot = catalogue.snapshot(&view.store)?;
        let columns = catalogue.columns(&snapshot.searcher)?;
        Ok(Self { view, snapshot, columns })
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        let readers = self.snapshot.searcher.segment_readers();
        readers.iter().zip(&self.columns).map(|(reader, columns)| Segment { reader, columns })
    }

    /// Does `work` on several segments at once.
    pub(super) fn map_segments<'s, T: Send>(
        &'s self,
        work: impl Fn(Segment<'s>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let threads = Executor::multi_thread(THREADS, "search-")?;
        threads.map(|segment| Ok(work(segment)), self.segments())?.into_iter().collect()
    }

    pub(super) fn plan(&self, query: &Query, is_scored: bool) -> Result<Plan> {
        let scoring =
            if is_scored { EnableScoring::enabled_from_searcher } else { EnableScoring::disabled_from_searcher };
        Ok(Plan { weight: self.compile(query).weight(scoring(&self.snapshot.searcher))?, is_scored })
    }

    /// Visits each article of one segment that matches the plan and is in view.
    pub(super) fn each<'s>(
        &self,
        plan: &Plan,
        Segment { reader, columns }: Segment<'s>,
        mut visit: impl FnMut(Match<'s>, Score),
    ) -> Result<()> {
        let mut outcome = Ok(());
        let mut offer = |doc, score| {
            let found = Match { columns, doc };
            if self.is_in_view(reader, found, &mut outcome) {
                visit(found, score);
            }
        };
        if plan.is_scored {
            plan.weight.for_each(reader, &mut offer)?;
        } else {
            plan.weight.for_each_no_score(reader, &mut |docs| {
                for &doc in docs {
                    offer(doc, 0.0);
                }
            })?;
        }
        outcome
    }

    /// Whether a match is in view. An error is put in `outcome` and not returned, so that the usual answer is cheap.
    #[inline(always)]
    pub(super) fn is_in_view(&self, segment: &SegmentReader, found: Match<'_>, outcome: &mut Result<()>) -> bool {
        let scope = self.view.scope();
        let stale = &self.snapshot.stale;
        let is_partial = !scope.groups.is_empty() || scope.since.is_some() || scope.until.is_some();
        if segment.is_deleted(found.doc) {
            false
        } else if is_partial || !stale.is_empty() && stale.contains_key(&found.key_high()) {
            match self.view.find(found.key()) {
                Ok(held) => held.is_some(),
                Err(error) => {
                    *outcome = Err(error);
                    false
                }
            }
        } else {
            scope.edition.holds(found.row().edition)
        }
    }

    fn compile(&self, query: &Query) -> Compiled {
        let mut clauses = Vec::new();
        for choices in &query.wanted {
            clauses.push((Occur::Must, any_of(choices.iter().map(|choice| self.condition(choice)).collect())));
        }
        if query.wanted.is_empty() {
            clauses.push((Occur::Must, unscored(Box::new(AllQuery))));
        }
        for condition in &query.unwanted {
            clauses.push((Occur::MustNot, self.condition(condition)));
        }
        Box::new(BooleanQuery::new(clauses))
    }

    fn condition(&self, condition: &Condition) -> Compiled {
        let fields = &*FIELDS;
        match condition {
            // Quoted words add nothing to the score, so whoever said something comes before all who repeat it.
            Condition::Words(Zone::Text, words) => {
                any_of(vec![phrase(fields.own, words), unscored(phrase(fields.quoted, words))])
            }
            Condition::Words(Zone::Subject, words) => unscored(phrase(fields.subject, words)),
            Condition::Words(Zone::From, words) => unscored(phrase(fields.from, words)),
            Condition::Author(id) => numbered(fields.author, vec![u64::from_be_bytes(*id.as_bytes())]),
            Condition::Group(name) => {
                let id = self.view.lens().index.groups.named(name.as_str()).map(|(id, _)| id.0.into());
                numbered(fields.group, Vec::from_iter(id))
            }
            Condition::Groups(wildmat) => {
                let lens = self.view.lens();
                let groups = lens.index.groups.by_name().filter(|(id, group)| {
                    group.extents[Edition::Raw as usize].count > 0
                        && lens.has_group(*id)
                        && wildmat.matches(&group.name)
                });
                numbered(fields.group, groups.map(|(id, _)| id.0.into()).collect())
            }
            Condition::Days(codes) => {
                let [first, last] =
                    [codes.start(), codes.end()].map(|&code| Term::from_field_u64(fields.day, code.into()));
                unscored(Box::new(RangeQuery::new(std::ops::Bound::Included(first), std::ops::Bound::Included(last))))
            }
        }
    }
}

fn any_of(mut choices: Vec<Compiled>) -> Compiled {
    if choices.len() == 1 { choices.remove(0) } else { Box::new(BooleanQuery::union(choices)) }
}

fn unscored(query: Compiled) -> Compiled {
    Box::new(ConstScoreQuery::new(query, 0.0))
}

fn phrase(field: Field, words: &[String]) -> Compiled {
    match &words.iter().map(|word| Term::from_field_text(field, word)).collect::<Vec<_>>()[..] {
        [word] => Box::new(TermQuery::new(word.clone(), IndexRecordOption::WithFreqs)),
        words => Box::new(PhraseQuery::new(words.to_vec())),
    }
}

fn numbered(field: Field, numbers: Vec<u64>) -> Compiled {
    let term = |number| Term::from_field_u64(field, number);
    unscored(match numbers[..] {
        [only] => Box::new(TermQuery::new(term(only), IndexRecordOption::Basic)),
        _ => Box::new(TermSetQuery::new(numbers.into_iter().map(term))),
    })
}
