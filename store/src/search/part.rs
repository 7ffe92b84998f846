//! Searches a part of the archive, and gives an answer that can be added to the answers for the other parts.

use std::{cmp::Reverse, collections::BinaryHeap};

use compeer_protocol::{
    ShortKey,
    keeping::{HitOrder, RankedHit, SearchAnswer, SearchPart, SearchTerms, ThreadCount},
};
use rustc_hash::FxHashMap;
use tantivy::DocId;

use super::{
    counts::{self, Counts},
    matching::{Matcher, Segment},
    part_filter::PartFilter,
    plan::Plan,
    query::Query,
    results::{TopHits, first_by},
    threads::ThreadTally,
};
use crate::{
    base::error::{Error, Result},
    index::search::columns::Match,
    view::scoped::View,
};

/// What has been found in one segment.
struct SegmentFinds<'a> {
    counts: Counts<'a>,
    best: TopHits,
    threads: FxHashMap<u64, ThreadTally<'a>>,
    shared: Vec<ShortKey>,
}

/// One search of one view.
struct Searching<'a> {
    view: &'a View,
    terms: &'a SearchTerms,
    query: Query,
    is_scored: bool,
    matcher: Matcher<'a>,
    plan: Plan,
}

impl View {
    /// Searches the shards of a part.
    pub fn search_part(&self, terms: &SearchTerms, part: &SearchPart) -> Result<SearchAnswer> {
        let searching = Searching::new(self, terms)?;
        let filter = PartFilter::new(self, part);
        let finds = searching.matcher.map_segments(|segment| {
            let mut filter = filter.for_segment(segment.columns);
            let finds = searching.in_segment(segment, |doc| filter.admit(doc))?;
            Ok(SegmentFinds { shared: filter.shared, ..finds })
        })?;
        let mut answer = searching.answer(finds)?;
        let room = SearchPart::MAX_COUNTED.saturating_sub(part.counted.len());
        answer.is_incomplete = answer.counted.len() > room;
        answer.counted.truncate(room);
        Ok(answer)
    }

    /// Searches the articles that are in this view and not in the other.
    pub fn search_outside(&self, terms: &SearchTerms, other: &View) -> Result<SearchAnswer> {
        let searching = Searching::new(self, terms)?;
        let finds = searching.matcher.map_segments(|segment| {
            searching
                .in_segment(segment, |doc| Ok(other.find(Match { columns: segment.columns, doc }.key())?.is_none()))
        })?;
        searching.answer(finds)
    }
}

impl<'a> Searching<'a> {
    fn new(view: &'a View, terms: &'a SearchTerms) -> Result<Self> {
        let query = Query::of_terms(terms).map_err(|mistake| Error::Refused(mistake.to_string()))?;
        let is_scored = terms.order == HitOrder::Best && query.phrases().next().is_some();
        let matcher = Matcher::of(view)?;
        let plan = matcher.plan(&query, is_scored)?;
        Ok(Self { view, terms, query, is_scored, matcher, plan })
    }

    fn in_segment<'s>(
        &self,
        segment: Segment<'s>,
        mut admit: impl FnMut(DocId) -> Result<bool>,
    ) -> Result<SegmentFinds<'s>> {
        let columns = segment.columns;
        let is_oldest_first = self.is_scored || self.terms.order == HitOrder::Oldest;
        let mut finds = SegmentFinds {
            counts: Counts::new(columns),
            best: TopHits { limit: self.terms.hits as usize, is_oldest_first, ranks: BinaryHeap::new() },
            threads: FxHashMap::default(),
            shared: Vec::new(),
        };
        let mut failure = None;
        let mut admitted = Vec::new();
        self.matcher.each_window(&self.plan, segment, |docs, scores| {
            admitted.clear();
            for &doc in docs {
                match admit(doc) {
                    Ok(true) => admitted.push(doc),
                    Ok(false) => {}
                    Err(error) => failure = Some(error),
                }
            }
            finds.counts.add(&admitted);
            if self.is_scored {
                finds.best.offer_by_score(columns, &admitted, scores);
            } else {
                finds.best.offer_by_date(columns, &admitted);
            }
            if self.terms.threads > 0 {
                for found in admitted.iter().map(|&doc| Match { columns, doc }) {
                    finds.threads.entry(found.root()).or_insert_with(|| ThreadTally::starting_with(found)).add(found);
                }
            }
        })?;
        match failure {
            Some(error) => Err(error),
            None => Ok(finds),
        }
    }

    fn answer(&self, finds: Vec<SegmentFinds<'_>>) -> Result<SearchAnswer> {
        let mut answer = SearchAnswer::default();
        let mut counts = Vec::new();
        let mut ranks = Vec::new();
        let mut threads = FxHashMap::default();
        for segment in finds {
            counts.push(segment.counts);
            ranks.extend(segment.best.ranks);
            answer.counted.extend(segment.shared);
            for (root, tally) in segment.threads {
                threads.entry(root).or_insert_with(|| ThreadTally::starting_with(tally.first)).absorb(&tally);
            }
        }
        answer.months = counts::by_month(&counts).into_iter().collect();
        answer.groups = self.view.main_groups(counts::by_group(&counts), SearchAnswer::MAX_GROUPS);
        for (heading, count) in self.view.main_authors(&counts, SearchAnswer::MAX_AUTHORS)? {
            answer.authors.push((heading.into(), count));
        }
        for (Reverse(score), age, key) in first_by(ranks, self.terms.hits as usize, |&rank| rank) {
            answer.hits.extend(self.hit(key, (-i64::from(score), age))?);
        }
        let longest = |(root, tally): &(u64, ThreadTally<'_>)| Reverse((tally.articles, tally.latest, *root));
        for (root, tally) in first_by(threads.into_iter().collect(), self.terms.threads as usize, longest) {
            if let Some(first) = self.view.heading(tally.first.key())? {
                answer.threads.push(ThreadCount {
                    root,
                    first: first.into(),
                    articles: tally.articles,
                    latest: tally.latest,
                });
            }
        }
        Ok(answer)
    }

    fn hit(&self, key: ShortKey, rank: (i64, i64)) -> Result<Option<RankedHit>> {
        let Some(heading) = self.view.heading(key)? else { return Ok(None) };
        // A damaged article is still a hit.
        let body =
            self.view.read(heading.handle).map(|stored| self.view.decode(&stored.bytes).text()).unwrap_or_default();
        let snippet = self.query.snippet(&body).into_iter().map(|piece| (piece.text, piece.is_match)).collect();
        Ok(Some(RankedHit { rank, caption: heading.into(), snippet }))
    }
}
