//! The front page and the page of a hierarchy, which list the groups that have articles.

use std::{cmp::Reverse, collections::BTreeMap};

use compeer_protocol::{Edition, pyramid::Period};
use compeer_store::Group;
use maud::{Markup, html};
use serde::Serialize;

use super::Page;
use crate::{
    service::text::counted,
    web::{
        components::{
            layout::Document,
            widgets::{breadcrumbs, edition_meaning, edition_name, ranking},
        },
        failure::{Failure, Result},
        links,
        personal::following,
        request::Request,
    },
};

/// A page with more groups than this gathers them into the hierarchies of the next level.
const MAX_FLAT_GROUPS: usize = 60;
const LARGEST_SHOWN: usize = 20;

#[derive(Serialize)]
pub(crate) struct HierarchyPage {
    /// The name is empty on the front page.
    name: String,
    edition: Edition,
    hierarchies: Vec<HierarchyRow>,
    groups: Vec<GroupRow>,
    /// The groups with the most articles. They are shown only if the main list gathers groups into hierarchies.
    #[serde(skip)]
    largest: Vec<(String, u64)>,
}

#[derive(Serialize)]
struct HierarchyRow {
    name: String,
    groups: u64,
    articles: u64,
}

#[derive(Serialize)]
struct GroupRow {
    name: String,
    description: String,
    articles: u64,
}

impl Page for HierarchyPage {
    fn load(request: &Request) -> Result<Self> {
        let view = request.view()?;
        let name = request.path_argument.clone();
        let prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
        let is_inside = |group: &Group| group.name.as_str() == name || group.name.as_str().starts_with(&prefix);
        let mut all = view.groups();
        all.retain(|group| group.count > 0 && is_inside(group));
        if all.is_empty() && !name.is_empty() {
            return Err(Failure::not_found("hierarchy"));
        }
        let is_flat = all.len() <= MAX_FLAT_GROUPS;
        let largest = if is_flat { Vec::new() } else { largest_groups(&all) };

        let mut rows = BTreeMap::<String, Vec<GroupRow>>::new();
        for group in &all {
            let row_name = if is_flat { group.name.as_str() } else { next_level(group.name.as_str(), &prefix) };
            rows.entry(row_name.into()).or_default().push(GroupRow {
                name: group.name.to_string(),
                description: request.masked(&group.listing.description),
                articles: group.count.into(),
            });
        }
        let mut hierarchies = Vec::new();
        let mut groups = Vec::new();
        for (row_name, row_groups) in rows {
            if row_groups.len() == 1 {
                groups.extend(row_groups);
            } else {
                let articles = row_groups.iter().map(|group| group.articles).sum();
                hierarchies.push(HierarchyRow { name: row_name, groups: row_groups.len() as u64, articles });
            }
        }
        Ok(Self { name, edition: view.scope().edition, hierarchies, groups, largest })
    }

    fn render(&self, request: &Request) -> Document {
        let group_link = |name: &str| request.in_same_edition(&links::group(name, Period::ALL));
        let title = if self.name.is_empty() { "All groups".into() } else { format!("{}.*", self.name) };
        let main = html! {
            @if !self.name.is_empty() { (breadcrumbs(&self.name)) }
            h1 { (title) }
            @if self.name.is_empty() { (introduction(request)) }
            p.meta {
                "You are reading " (edition_name(self.edition)) ": " (edition_meaning(self.edition)) ". "
                a href="/summary" { "Summary of the archive" }
            }
            @if self.groups.is_empty() && self.hierarchies.is_empty() && request.wider_view().is_some() {
                p.notice { "This edition has no articles. Try a wider one, with the switch at the top." }
            } @else if self.groups.is_empty() && self.hierarchies.is_empty() {
                p.notice { "This edition has no articles yet. The operator can bring some with " code { "compeer import" } " or " code { "compeer join" } "." }
            }
            div.beside[!self.largest.is_empty()] {
                @if !self.largest.is_empty() { aside {
                    (ranking("Largest groups", self.largest.iter().map(|(name, count)| (name.as_str(), *count, group_link(name)))))
                } }
                ul.ranking.groups {
                    @for HierarchyRow { name, groups, articles } in &self.hierarchies { li {
                        a href=(request.in_same_edition(&links::named("groups", name))) {
                            div { b { (name) ".*" } " " span.meta { (counted(*groups, "group")) } }
                            span { (counted(*articles, "article")) }
                        }
                    } }
                    @for GroupRow { name, description, articles } in &self.groups { li {
                        div { a href=(group_link(name)) { (name) } " " span.meta { (description) } }
                        a.count href=(group_link(name)) { (counted(*articles, "article")) }
                    } }
                }
            }
            @if !self.hierarchies.is_empty() { p.meta { "In the sum of several groups, a cross-post counts once for each." } }
            @if self.name.is_empty() && request.personal().is_some() { (following::by_name_form(request)) }
        };
        Document::new(title, main)
    }
}

/// Tells a newcomer what the site is. It names only the editions that the visitor may read.
fn introduction(request: &Request) -> Markup {
    let widest = request.visitor.read_scope.as_ref().map_or(Edition::Cur, |allowed| allowed.edition);
    html! {
        p {
            "This is an archive of Usenet, the public discussions that have run since 1980. Each group below has one topic. "
            @if request.personal().is_some() { "Follow a group, and your front page shows what is new in it." }
            @else { "With an account you can follow groups and keep track of what you have read." }
        }
        details.standing {
            summary { "What are the editions?" }
            p { "Nothing is deleted to keep spam away. The archive comes in editions instead, and the switch at the top chooses one." }
            dl.help { @for edition in Edition::ALL.into_iter().filter(|&edition| widest.holds(edition)) {
                dt { (edition_name(edition)) } dd { "It has " (edition_meaning(edition)) "." }
            } }
        }
    }
}

fn largest_groups(groups: &[Group]) -> Vec<(String, u64)> {
    let mut by_size: Vec<_> = groups.iter().collect();
    by_size.sort_by_key(|group| Reverse(group.count));
    by_size.iter().take(LARGEST_SHOWN).map(|group| (group.name.to_string(), group.count.into())).collect()
}

/// Cuts a group's name one level below `prefix`. Below `comp.`, `comp.lang.lisp` becomes `comp.lang`.
fn next_level<'a>(name: &'a str, prefix: &str) -> &'a str {
    match name.get(prefix.len()..).and_then(|rest| rest.find('.')) {
        Some(dot) => &name[..prefix.len() + dot],
        None => name,
    }
}
