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
    service::{
        blame::{Culprit, culprits},
        text::counted,
    },
    web::{
        components::{
            activity_chart::Activity,
            article::SearchHit,
            filters::{Filters, bad_query},
            findings::{Findings, activity},
            forms::search_help,
            layout::Document,
            result_counts::ResultCounts,
            widgets::{more_in_wider_edition, out_of_reach, paged},
        },
        failure::{Failure, Result},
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
    filters: Filters,
    #[serde(flatten)]
    counts: ResultCounts,
    #[serde(skip)]
    in_all_periods: Activity,
    #[serde(skip)]
    more_in_wider: u64,
    page: usize,
    pages: usize,
    hits: Vec<SearchHit>,
    unsearched: Vec<String>,
    culprits: Vec<Blamed>,
}

/// A part of a search that has found nothing.
#[derive(Serialize)]
struct Blamed {
    #[serde(flatten)]
    culprit: Culprit,
    /// The search without that part, if one is left.
    #[serde(skip)]
    rest: Option<Filters>,
}

impl Page for SearchPage {
    fn load(request: &Request) -> Result<Self> {
        request.view()?;
        let filters = Filters::of_search(request)?;
        let (page, positions) = request.page(HITS_ON_A_PAGE)?;
        let order = request.field::<String>("order")?.unwrap_or("best".into());
        let Some(&(_, ranking)) = RANKINGS.iter().find(|(name, _)| *name == order) else {
            return Err(Failure::bad_request("order: it is best, newest or oldest"));
        };
        let findings = Findings::of(request, &SearchTerms { order: ranking, ..filters.terms() }, positions)?;
        let total = findings.results.total;
        let in_wider = match request.wider_view() {
            Some(wider) => activity(&wider, &filters)?.total(),
            None => 0,
        };
        let has_other_reason = in_wider > 0 || !findings.unsearched.is_empty();
        Ok(Self {
            query: filters.query.clone(),
            ranking,
            counts: ResultCounts::of(request, &findings.results),
            in_all_periods: findings.in_all_periods(request, &filters)?,
            more_in_wider: in_wider.saturating_sub(total),
            culprits: if total == 0 && !has_other_reason { blame(request, &filters)? } else { Vec::new() },
            filters,
            page,
            pages: findings.listable.div_ceil(HITS_ON_A_PAGE),
            hits: findings.hits,
            unsearched: findings.unsearched,
        })
    }

    fn render(&self, request: &Request) -> Document {
        let filters = &self.filters;
        let link = |filters: Filters| filters.link(request, "/search");
        let feed = filters.feed(request);
        let main = html! {
            h1 { (counted(self.counts.total, "article")) @if !self.query.is_empty() { " for " q { (self.query) } } }
            (filters.chips(request, "/search", self.counts.main_author().unwrap_or("one author")))
            (out_of_reach(&self.unsearched))
            (more_in_wider_edition(request, self.more_in_wider))
            @for Blamed { culprit, rest } in &self.culprits { p.notice role="status" {
                (culprit.reason)
                @if let Some(rest) = rest { " " a href=(link(rest.clone())) { "Search without " (culprit.part) } }
            } }
            (self.in_all_periods.chart(filters.period, |period| link(filters.during(period))))
            @if self.counts.total == 0 { (search_help()) } @else {
                p.meta {
                    @for (name, ranking) in RANKINGS {
                        @if ranking == self.ranking { b { (name) " first" } } @else { a href=(request.link_with("order", name)) { (name) " first" } }
                        " · "
                    }
                    a href=(feed) { "Atom feed" }
                }
                .beside {
                    aside {
                        (self.counts.groups(|name| link(filters.in_group(name))))
                        (self.counts.authors(|author| link(filters.by(Some(author)))))
                    }
                    div { (paged(request, self.page, self.pages, html! { ol.entries { @for hit in &self.hits { (hit) } } })) }
                }
            }
        };
        Document::new(filters.title(), main).with_feed(&feed)
    }

    fn pages(&self) -> usize {
        self.pages
    }
}

/// Examines the parts of the query, and after them the other filters.
fn blame(request: &Request, filters: &Filters) -> Result<Vec<Blamed>> {
    let view = request.view()?;
    let words = Query::parts_of(&filters.query).map_err(bad_query)?;
    let mut parts: Vec<_> = words.iter().map(|&part| (part.to_owned(), Filters::none().with_words(part))).collect();
    if let Some(group) = &filters.group {
        parts.push((format!("group:{group}"), Filters::none().in_group(group)));
    }
    if filters.author.is_some() {
        parts.push(("the chosen author".into(), Filters::none().by(filters.author)));
    }
    if filters.period != Period::ALL {
        parts.push((format!("date:{}", filters.period), Filters::none().during(filters.period)));
    }
    let together = |positions: &[usize]| {
        let all = positions.iter().fold(Filters::none(), |all, &position| all.and(&parts[position].1));
        Some(all).filter(|all| *all != Filters::none() && Query::of_terms(&all.terms()).is_ok())
    };
    let names: Vec<_> = parts.iter().map(|(name, _)| name.clone()).collect();
    let count = |positions: &[usize]| match together(positions) {
        Some(filters) => Result::Ok(Some(activity(view, &filters)?.total())),
        None => Ok(None),
    };
    let with_rest = |culprit: Culprit| {
        let others = Vec::from_iter((0..parts.len()).filter(|&position| position != culprit.position));
        Blamed { culprit, rest: together(&others) }
    };
    Ok(culprits(&names, count)?.into_iter().map(with_rest).collect())
}
