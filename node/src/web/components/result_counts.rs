//! How many of the articles that a search has found are in each period, in each group and by each author.

use compeer_protocol::GroupName;
use compeer_store::search::Results;
use maud::{Markup, html};
use serde::Serialize;

use super::{activity_chart::Activity, article::ShownAuthor, widgets::ranking};
use crate::web::request::Request;

#[derive(Serialize)]
pub(in crate::web) struct ResultCounts {
    pub(in crate::web) total: u64,
    pub(in crate::web) years: Activity,
    pub(in crate::web) months: Activity,
    groups: Vec<InGroup>,
    authors: Vec<ByAuthor>,
}

#[derive(Serialize)]
struct InGroup {
    name: GroupName,
    articles: u64,
}

#[derive(Serialize)]
struct ByAuthor {
    #[serde(flatten)]
    author: ShownAuthor,
    articles: u64,
}

impl ResultCounts {
    pub(in crate::web) fn of(request: &Request, results: &Results) -> Self {
        let groups = results.groups.iter().cloned().map(|(name, articles)| InGroup { name, articles });
        let authors = results
            .authors
            .iter()
            .map(|(heading, articles)| ByAuthor { author: ShownAuthor::of(request, heading), articles: *articles });
        Self {
            total: results.total,
            years: Activity(results.years()),
            months: Activity(results.months.clone()),
            groups: groups.collect(),
            authors: authors.collect(),
        }
    }

    /// Renders the groups with their counts. `link` gives the address to which a group's name leads.
    pub(in crate::web) fn groups(&self, link: impl Fn(&str) -> String) -> Markup {
        let row = |group: &InGroup| (html! { a href=(link(group.name.as_str())) { (group.name) } }, group.articles);
        ranking("Groups", self.groups.iter().map(row))
    }

    pub(in crate::web) fn authors(&self) -> Markup {
        ranking("Authors", self.authors.iter().map(|ByAuthor { author, articles }| (html! { (author) }, *articles)))
    }
}
