//! The page of one author, with their standing and their articles.

use compeer_protocol::{keeping::SearchTerms, pyramid::Period};
use compeer_store::Error;
use maud::html;
use serde::Serialize;

use super::{Page, search::HITS_ON_A_PAGE, why::Reasons};
use crate::{
    service::text::counted,
    web::{
        components::{
            activity_chart::period_name,
            article::{SearchHit, ShownAuthor},
            findings::Findings,
            layout::Document,
            result_counts::ResultCounts,
            widgets::{out_of_reach, pager},
        },
        failure::{Failure, Result},
        links,
        request::Request,
    },
};

#[derive(Serialize)]
pub(crate) struct AuthorPage {
    #[serde(flatten)]
    author: ShownAuthor,
    /// The standing is the one that curation gives for the author's latest article in the view.
    #[serde(flatten)]
    standing: Reasons,
    #[serde(skip)]
    period: Period,
    #[serde(flatten)]
    counts: ResultCounts,
    page: usize,
    pages: usize,
    articles: Vec<SearchHit>,
    unsearched: Vec<String>,
}

impl Page for AuthorPage {
    fn load(request: &Request) -> Result<Self> {
        request.view()?;
        let (page, positions) = request.page(HITS_ON_A_PAGE)?;
        let author_id = request.path_argument.parse().map_err(|_| Failure::not_found("author"))?;
        let terms = SearchTerms { author: Some(author_id), ..SearchTerms::everything() };
        let period = request.period()?;
        let Findings { results: all, unsearched, .. } = Findings::of(request, &terms, 0..1)?;
        let Some(latest) = all.hits.first() else {
            return Err(if unsearched.is_empty() {
                Failure::not_found("author")
            } else {
                Error::out_of_reach(&unsearched).into()
            });
        };
        let listed = Findings::of(request, &SearchTerms { period, ..terms }, positions)?;
        Ok(Self {
            author: ShownAuthor::of(request, latest),
            standing: Reasons::of(request, &latest.id)?,
            period,
            counts: ResultCounts::of(request, &all),
            page,
            pages: listed.listable.div_ceil(HITS_ON_A_PAGE),
            articles: listed.hits,
            unsearched,
        })
    }

    fn render(&self, request: &Request) -> Document {
        let main = html! {
            h1 { bdi { (self.author.name) } }
            p.meta { (self.author.address) " · " (counted(self.counts.total, "article")) }
            (out_of_reach(&self.unsearched))
            details.standing { summary { (self.standing.badge()) } (self.standing) }
            (self.counts.months.chart(self.period, |period| request.link_with("period", period)))
            .beside {
                section {
                    h2 { "Articles" @if self.period != Period::ALL { ", " (period_name(self.period)) } }
                    ol.entries { @for article in &self.articles { (article) } }
                    (pager(request, self.page, self.pages))
                }
                aside { (self.counts.groups(|name| links::group(name, Period::ALL))) }
            }
        };
        Document::new(&self.author.name, main)
    }
}
