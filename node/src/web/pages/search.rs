use compeer_protocol::pyramid::Period;
use compeer_store::search::{Query, Ranking};
use maud::{Markup, html};
use serde::Serialize;

use super::{Page, tallies::Tallies};
use crate::{
    service::text::counted,
    web::{
        entry::Hit,
        layout::{Document, pager},
        links,
        visit::{Failure, Result, Visit},
    },
};

pub(super) const HITS_ON_A_PAGE: usize = 20;
const RANKINGS: [(&str, Ranking); 3] =
    [("best", Ranking::Best), ("newest", Ranking::Newest), ("oldest", Ranking::Oldest)];
const HELP: [(&str, &str); 9] = [
    ("tail call", "both words, in the subject or the text"),
    ("\"tail call\"", "those words in a row"),
    ("lisp|scheme", "either word"),
    ("lisp -emacs", "the first word without the second"),
    ("from:ansa", "in the author's name or address"),
    ("subject:macro", "in the subject"),
    ("group:comp.*,!comp.os.*", "in those groups"),
    ("since:1993-04 until:1994", "written in that time"),
    ("date:1993-04-05", "on that day; a month, a year or 1993..1995 will do too"),
];

#[derive(Serialize)]
pub(crate) struct Search {
    query: String,
    #[serde(skip)]
    ranking: Ranking,
    #[serde(skip)]
    period: Period,
    #[serde(flatten)]
    tallies: Tallies,
    page: usize,
    pages: usize,
    hits: Vec<Hit>,
}

pub(in crate::web) fn query_of(visit: &Visit) -> Result<(&str, Query)> {
    let text = visit.fields.get("q").map_or("", |text| text.trim());
    Ok((text, text.parse().map_err(|error| Failure::bad(format!("In this search, {error}.")))?))
}

pub(crate) fn search_help() -> Markup {
    html! { dl.help { @for (example, meaning) in HELP { dt { code { (example) } } dd { (meaning) } } } }
}

impl Page for Search {
    fn load(visit: &Visit) -> Result<Self> {
        let (view, (text, query), (page, places)) = (visit.view()?, query_of(visit)?, visit.page(HITS_ON_A_PAGE)?);
        let order = visit.field::<String>("order")?.unwrap_or("best".into());
        let ranking = RANKINGS
            .iter()
            .find(|(name, _)| *name == order)
            .ok_or_else(|| Failure::bad("order: it is best, newest or oldest"))?
            .1;
        let period = visit.field("period")?.unwrap_or(Period::ALL);
        let results = view.search(&query.clone().during(period), ranking, places)?;
        Ok(Self {
            query: text.into(),
            ranking,
            period,
            tallies: Tallies::of(visit, &results),
            page,
            pages: (results.total as usize).div_ceil(HITS_ON_A_PAGE),
            hits: Hit::all(visit, &query, &results.hits)?,
        })
    }

    fn render(&self, visit: &Visit) -> Document {
        let feed = links::with_fields("/atom", [("q", &*self.query)]);
        let main = html! {
            h1 { (counted(self.tallies.total, "article")) " for " q { (self.query) } }
            @if self.period != Period::ALL {
                p.meta { "Only " (crate::web::plot::name_of(self.period)) ". " a href=(visit.link_with("period", "")) { "Search all time" } }
            }
            @if self.tallies.total == 0 { (search_help()) } @else {
                p.meta {
                    @for (name, ranking) in RANKINGS {
                        @if ranking == self.ranking { b { (name) " first" } } @else { a href=(visit.link_with("order", name)) { (name) " first" } }
                        " · "
                    }
                    a href=(feed) { "Atom feed" }
                }
                (self.tallies.months.plot(self.period, |period| visit.link_with("period", period)))
                .beside {
                    div { ol.entries { @for hit in &self.hits { (hit) } } (pager(visit, self.page, self.pages)) }
                    aside {
                        (self.tallies.groups(|name| visit.link_with("q", format_args!("{} group:{name}", self.query))))
                        (self.tallies.authors())
                    }
                }
            }
        };
        Document::new(&self.query, main).with_feed(&feed)
    }
}
