//! The page of a search's results.

use compeer_protocol::{
    keeping::{HitOrder, SearchTerms},
    pyramid::Period,
};
use compeer_store::search::Query;
use maud::html;
use serde::Serialize;

use super::Page;
use crate::{
    service::text::counted,
    web::{
        components::{
            activity_chart::period_name,
            article::SearchHit,
            findings::Findings,
            forms::search_help,
            layout::Document,
            result_counts::ResultCounts,
            widgets::{out_of_reach, pager},
        },
        failure::{Failure, Result},
        links,
        request::Request,
    },
};

pub(super) const HITS_ON_A_PAGE: usize = 20;
const RANKINGS: [(&str, HitOrder); 3] =
    [("best", HitOrder::Best), ("newest", HitOrder::Newest), ("oldest", HitOrder::Oldest)];

#[derive(Serialize)]
pub(crate) struct SearchPage {
    query: String,
    #[serde(skip)]
    ranking: HitOrder,
    #[serde(skip)]
    period: Period,
    #[serde(flatten)]
    counts: ResultCounts,
    page: usize,
    pages: usize,
    hits: Vec<SearchHit>,
    unsearched: Vec<String>,
}

/// The search in the field `q`, both as the visitor typed it and parsed.
pub(in crate::web) fn query_of(request: &Request) -> Result<(&str, Query)> {
    let text = request.fields.get("q").map_or("", |text| text.trim());
    Ok((text, text.parse().map_err(|error| Failure::bad_request(format!("In this search, {error}.")))?))
}

impl Page for SearchPage {
    fn load(request: &Request) -> Result<Self> {
        request.view()?;
        let (text, _) = query_of(request)?;
        let (page, positions) = request.page(HITS_ON_A_PAGE)?;
        let order = request.field::<String>("order")?.unwrap_or("best".into());
        let Some(&(_, ranking)) = RANKINGS.iter().find(|(name, _)| *name == order) else {
            return Err(Failure::bad_request("order: it is best, newest or oldest"));
        };
        let period = request.period()?;
        let terms = SearchTerms { query: text.into(), period, order: ranking, ..SearchTerms::everything() };
        let Findings { results, hits, listable, unsearched, .. } = Findings::of(request, &terms, positions)?;
        Ok(Self {
            query: text.into(),
            ranking,
            period,
            counts: ResultCounts::of(request, &results),
            page,
            pages: listable.div_ceil(HITS_ON_A_PAGE),
            hits,
            unsearched,
        })
    }

    fn render(&self, request: &Request) -> Document {
        let feed = links::with_fields("/atom", [("q", &*self.query)]);
        let main = html! {
            h1 { (counted(self.counts.total, "article")) " for " q { (self.query) } }
            (out_of_reach(&self.unsearched))
            @if self.period != Period::ALL {
                p.meta { "Only " (period_name(self.period)) ". " a href=(request.link_with("period", "")) { "Search all time" } }
            }
            @if self.counts.total == 0 { (search_help()) } @else {
                p.meta {
                    @for (name, ranking) in RANKINGS {
                        @if ranking == self.ranking { b { (name) " first" } } @else { a href=(request.link_with("order", name)) { (name) " first" } }
                        " · "
                    }
                    a href=(feed) { "Atom feed" }
                }
                (self.counts.months.chart(self.period, |period| request.link_with("period", period)))
                .beside {
                    div { ol.entries { @for hit in &self.hits { (hit) } } (pager(request, self.page, self.pages)) }
                    aside {
                        (self.counts.groups(|name| request.link_with("q", format_args!("{} group:{name}", self.query))))
                        (self.counts.authors())
                    }
                }
            }
        };
        Document::new(&self.query, main).with_feed(&feed)
    }
}
