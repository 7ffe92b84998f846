//! How many of the articles that a search has found are in each period, in each group and by each author.

use compeer_protocol::{AuthorId, GroupName};
use compeer_store::search::Results;
use maud::Markup;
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

    /// Renders the groups with their counts. `link` gives the address that lists a group's share of the articles.
    pub(in crate::web) fn groups(&self, link: impl Fn(&GroupName) -> String) -> Markup {
        ranking("Groups", self.groups.iter().map(|group| (group.name.as_str(), group.articles, link(&group.name))))
    }

    pub(in crate::web) fn authors(&self, link: impl Fn(AuthorId) -> String) -> Markup {
        ranking(
            "Authors",
            self.authors.iter().map(|ByAuthor { author, articles }| (&*author.name, *articles, link(author.id))),
        )
    }

    /// The name of the author who has the most articles.
    pub(in crate::web) fn main_author(&self) -> Option<&str> {
        self.authors.first().map(|row| &*row.author.name)
    }
}
