//! The counts that go with a list of articles.

use compeer_protocol::GroupName;
use compeer_store::search::Results;
use maud::{Markup, html};
use serde::Serialize;

use crate::web::{entry::Writer, layout::ranking, plot::Activity, visit::Visit};

#[derive(Serialize)]
pub(super) struct Tallies {
    pub(super) total: u64,
    pub(super) years: Activity,
    pub(super) months: Activity,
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
    author: Writer,
    articles: u64,
}

impl Tallies {
    pub(super) fn of(visit: &Visit, results: &Results) -> Self {
        Self {
            total: results.total,
            years: Activity(results.years()),
            months: Activity(results.months.clone()),
            groups: results.groups.iter().cloned().map(|(name, articles)| InGroup { name, articles }).collect(),
            authors: results
                .authors
                .iter()
                .map(|(one, articles)| ByAuthor { author: Writer::of(visit, one), articles: *articles })
                .collect(),
        }
    }

    pub(super) fn groups(&self, link: impl Fn(&str) -> String) -> Markup {
        ranking(
            "Groups",
            self.groups
                .iter()
                .map(|InGroup { name, articles }| (html! { a href=(link(name.as_str())) { (name) } }, *articles)),
        )
    }

    pub(super) fn authors(&self) -> Markup {
        ranking("Authors", self.authors.iter().map(|ByAuthor { author, articles }| (html! { (author) }, *articles)))
    }
}
