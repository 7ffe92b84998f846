//! What a list of articles is limited to. Links keep all of it, so that filters add up.

use compeer_protocol::{AuthorId, GroupName, keeping::SearchTerms, pyramid::Period};
use compeer_store::search::BadQuery;
use maud::{Markup, html};

use super::activity_chart::period_name;
use crate::web::{
    failure::{Failure, Result},
    links,
    request::{Request, value_in},
};

#[derive(Clone, PartialEq)]
pub(in crate::web) struct Filters {
    /// The search as the visitor typed it.
    pub(in crate::web) query: String,
    pub(in crate::web) group: Option<GroupName>,
    pub(in crate::web) author: Option<AuthorId>,
    pub(in crate::web) period: Period,
}

pub(in crate::web) fn bad_query(error: BadQuery) -> Failure {
    Failure::bad_request(format!("In this search, {error}."))
}

impl Filters {
    pub(in crate::web) fn none() -> Self {
        Self { query: String::new(), group: None, author: None, period: Period::ALL }
    }

    /// The group and the period that the address names.
    pub(in crate::web) fn of(request: &Request) -> Result<Self> {
        Ok(Self { group: request.field("group")?, period: request.period()?, ..Self::none() })
    }

    /// All the filters that the address names. There must be some.
    pub(in crate::web) fn of_search(request: &Request) -> Result<Self> {
        let query = value_in(&request.fields, "q").trim().into();
        let filters = Self { query, author: request.field("author")?, ..Self::of(request)? };
        if filters == Self::none() { Err(bad_query(BadQuery::Empty)) } else { Ok(filters) }
    }

    pub(in crate::web) fn terms(&self) -> SearchTerms {
        let Self { query, group, author, period } = self.clone();
        SearchTerms { query, group, author, period, ..SearchTerms::everything() }
    }

    pub(in crate::web) fn during(&self, period: Period) -> Self {
        Self { period, ..self.clone() }
    }

    pub(in crate::web) fn by(&self, author: Option<AuthorId>) -> Self {
        Self { author, ..self.clone() }
    }

    /// A second group leaves the articles that are posted to both.
    pub(in crate::web) fn in_group(&self, name: &GroupName) -> Self {
        match &self.group {
            Some(group) if group != name => self.with_words(&format!("group:{name}")),
            _ => Self { group: Some(name.clone()), ..self.clone() },
        }
    }

    pub(in crate::web) fn with_words(&self, words: &str) -> Self {
        Self { query: format!("{} {words}", self.query).trim_start().into(), ..self.clone() }
    }

    /// Adds other filters, which must not have a group, an author or a period where these have one.
    pub(in crate::web) fn and(&self, other: &Self) -> Self {
        Self {
            query: self.with_words(&other.query).query.trim_end().into(),
            group: self.group.clone().or(other.group.clone()),
            author: self.author.or(other.author),
            period: self.period.max(other.period),
        }
    }

    /// The address of a page with these filters. It keeps the order and the edition that this request names.
    pub(in crate::web) fn link(&self, request: &Request, path: &str) -> String {
        // A search must look for something.
        let query = if *self == Self::none() && path == "/search" { "group:*" } else { &self.query };
        let author = self.author.map(|author| author.to_string()).unwrap_or_default();
        let fields = [
            ("q", query),
            ("group", self.group.as_ref().map_or("", GroupName::as_str)),
            ("author", &author),
            ("period", &self.period.to_string()),
            ("order", value_in(&request.fields, "order")),
        ];
        request.in_same_edition(&links::with_fields(path, fields))
    }

    /// The address of the Atom feed of these articles. It names the edition, since a feed reader has no cookie.
    pub(in crate::web) fn feed(&self, request: &Request) -> String {
        let link = match &self.group {
            Some(group) if *self == Self::none().in_group(group) => {
                request.in_same_edition(&links::named("atom", group.as_str()))
            }
            _ => self.link(request, "/atom"),
        };
        match request.view() {
            Ok(view) if !request.fields.contains_key("edition") => {
                links::with_fields(&link, [("edition", &*view.scope().edition.to_string())])
            }
            _ => link,
        }
    }

    pub(in crate::web) fn title(&self) -> String {
        let group = self.group.as_ref().map_or("", GroupName::as_str);
        let parts = [&self.query, group, &period_name(self.period)].map(String::from);
        let title = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(", ");
        if title.is_empty() { "One author's articles".into() } else { title }
    }

    /// Names each filter but the query, with the filters that are left without it.
    fn each_removed(&self, author_name: &str) -> Vec<(String, Self)> {
        let mut removals = Vec::new();
        if let Some(group) = &self.group {
            removals.push((format!("in {group}"), Self { group: None, ..self.clone() }));
        }
        if self.author.is_some() {
            removals.push((format!("by {author_name}"), self.by(None)));
        }
        if self.period != Period::ALL {
            removals.push((format!("dated {}", period_name(self.period)), self.during(Period::ALL)));
        }
        removals
    }

    /// Shows each filter as a link that removes it.
    pub(in crate::web) fn chips(&self, request: &Request, path: &str, author_name: &str) -> Markup {
        let removals = self.each_removed(author_name);
        html! { @if !removals.is_empty() { p.terms.chips {
            "Only "
            @for (name, rest) in removals {
                a href=(rest.link(request, path)) aria-label={ (name) ": remove this filter" } { bdi { (name) } " ✕" } " "
            }
        } } }
    }
}
