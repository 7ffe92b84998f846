//! Runs a page's search: on the whole federation if this node reads through, and else on this node.

use std::ops::Range;

use compeer_protocol::{
    keeping::{HitOrder, SearchTerms},
    pyramid::Period,
};
use compeer_store::{
    View,
    search::{Conversation, Query, Ranking, Results, ThreadOrder, WideResults},
};

use super::{
    activity_chart::Activity,
    article::SearchHit,
    filters::{Filters, bad_query},
};
use crate::web::{
    failure::{Failure, Result},
    request::Request,
};

pub(in crate::web) struct Findings {
    /// Its headings are those of the hits.
    pub(in crate::web) results: Results,
    pub(in crate::web) hits: Vec<SearchHit>,
    /// How many of the articles that were found can be listed.
    pub(in crate::web) listable: usize,
    pub(in crate::web) longest_threads: Vec<Conversation>,
    pub(in crate::web) unsearched: Vec<String>,
}

/// Counts by month the articles that pass some filters.
pub(in crate::web) fn activity(view: &View, filters: &Filters) -> Result<Activity> {
    let terms = filters.terms();
    let query = Query::of_terms(&terms).map_err(bad_query)?;
    Ok(Activity(match view.elsewhere() {
        Some(elsewhere) => elsewhere.search(&terms, view.scope())?.0.months.into_iter().collect(),
        None => view.activity(&query)?,
    }))
}

impl Findings {
    /// The counts by month of what these filters would find in any period, so that a chart keeps its other years.
    pub(in crate::web) fn in_all_periods(&self, request: &Request, filters: &Filters) -> Result<Activity> {
        if filters.period == Period::ALL {
            return Ok(Activity(self.results.months.clone()));
        }
        activity(request.view()?, &filters.during(Period::ALL))
    }

    /// Gives the hits at these positions. The number of hits in the terms is not heeded.
    pub(in crate::web) fn of(request: &Request, terms: &SearchTerms, positions: Range<usize>) -> Result<Self> {
        let view = request.view()?;
        let query = Query::of_terms(terms).map_err(bad_query)?;
        let Some(elsewhere) = view.elsewhere() else {
            let ranking = match terms.order {
                HitOrder::Best => Ranking::Best,
                HitOrder::Newest => Ranking::Newest,
                HitOrder::Oldest => Ranking::Oldest,
            };
            let results = view.search(&query, ranking, positions)?;
            let mut longest_threads = Vec::new();
            if terms.threads > 0 {
                longest_threads = view.conversations(&query, ThreadOrder::Longest, 0..terms.threads as usize)?.list;
            }
            return Ok(Self {
                hits: SearchHit::all(request, &query, &results.hits)?,
                listable: results.total as usize,
                results,
                longest_threads,
                unsearched: Vec::new(),
            });
        };

        if positions.end > SearchTerms::MAX_HITS as usize {
            return Err(Failure::bad_request(format!(
                "Only the first {} articles can be listed. Narrow the list to see more.",
                SearchTerms::MAX_HITS
            )));
        }
        let terms = &SearchTerms { hits: positions.end as u32, ..terms.clone() };
        let (sum, unsearched) = elsewhere.search(terms, view.scope())?;
        let WideResults { mut results, snippets, threads, unsearched } = WideResults::new(sum, terms, unsearched);
        results.hits.drain(..positions.start.min(results.hits.len()));
        let hits = results.hits.iter().zip(snippets.into_iter().skip(positions.start));
        let hits = hits.map(|(heading, snippet)| SearchHit::from_member(request, &query, heading, snippet)).collect();
        let listable = results.total.min(SearchTerms::MAX_HITS.into()) as usize;
        Ok(Self { results, hits, listable, longest_threads: threads, unsearched })
    }
}
