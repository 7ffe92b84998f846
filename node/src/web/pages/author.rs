use compeer_protocol::pyramid::Period;
use compeer_store::search::{Query, Ranking};
use maud::html;
use serde::Serialize;

use super::{Page, article::Reasons, search::HITS_ON_A_PAGE, tallies::Tallies};
use crate::{
    service::text::counted,
    web::{
        entry::{Hit, Writer},
        layout::{Document, pager},
        links,
        plot::name_of,
        visit::{Failure, Result, Visit},
    },
};

#[derive(Serialize)]
pub(crate) struct AuthorPage {
    #[serde(flatten)]
    author: Writer,
    /// As of the latest article listed.
    #[serde(flatten)]
    standing: Reasons,
    #[serde(skip)]
    period: Period,
    #[serde(flatten)]
    tallies: Tallies,
    page: usize,
    pages: usize,
    articles: Vec<Hit>,
}

impl Page for AuthorPage {
    fn load(visit: &Visit) -> Result<Self> {
        let (view, (page, places), absent) = (visit.view()?, visit.page(HITS_ON_A_PAGE)?, || Failure::absent("author"));
        let query = Query::default().by(visit.tail.parse().map_err(|_| absent())?);
        let period = visit.field("period")?.unwrap_or(Period::ALL);
        let all = view.search(&query, Ranking::Newest, 0..1)?;
        let (latest, listed) = (
            all.hits.first().ok_or_else(absent)?,
            view.search(&query.clone().during(period), Ranking::Newest, places)?,
        );
        Ok(Self {
            author: Writer::of(visit, latest),
            standing: Reasons::of(visit, &latest.id)?,
            period,
            tallies: Tallies::of(visit, &all),
            page,
            pages: (listed.total as usize).div_ceil(HITS_ON_A_PAGE),
            articles: Hit::all(visit, &query, &listed.hits)?,
        })
    }

    fn render(&self, visit: &Visit) -> Document {
        let main = html! {
            h1 { bdi { (self.author.name) } }
            p.meta { (self.author.address) " · " (counted(self.tallies.total, "article")) }
            details.standing { summary { (self.standing.badge()) } (self.standing) }
            (self.tallies.months.plot(self.period, |period| visit.link_with("period", period)))
            .beside {
                section {
                    h2 { "Articles" @if self.period != Period::ALL { ", " (name_of(self.period)) } }
                    ol.entries { @for article in &self.articles { (article) } }
                    (pager(visit, self.page, self.pages))
                }
                aside { (self.tallies.groups(|name| links::group(name, Period::ALL))) }
            }
        };
        Document::new(&self.author.name, main)
    }
}
