use std::{cmp::Reverse, collections::BTreeMap};

use compeer_protocol::{Edition, pyramid::Period};
use indicatif::HumanCount;
use maud::{Markup, html};
use serde::Serialize;

use super::Page;
use crate::{
    service::text::counted,
    web::{
        layout::{Document, edition_meaning, edition_name, ranking},
        links,
        visit::{Failure, Result, Visit},
    },
};

/// With more groups than this, those below the next level are gathered.
const MAX_FLAT: usize = 60;
const LARGEST_SHOWN: usize = 20;

/// The groups that have articles, under one name or all.
#[derive(Serialize)]
pub(crate) struct Hierarchy {
    name: String,
    edition: Edition,
    hierarchies: Vec<Branch>,
    groups: Vec<Leaf>,
    /// The groups with the most articles, where the list gathers them.
    #[serde(skip)]
    largest: Vec<(String, u64)>,
}

#[derive(Serialize)]
struct Branch {
    name: String,
    groups: u64,
    articles: u64,
}

#[derive(Serialize)]
struct Leaf {
    name: String,
    description: String,
    articles: u64,
}

/// Links to the hierarchies above a name.
pub(super) fn trail(name: &str) -> Markup {
    html! { nav.trail aria-label="Hierarchy" {
        a href="/" { "All groups" }
        @for (dot, _) in name.match_indices('.') {
            " › " a href=(links::named("groups", &name[..dot])) { (name[..dot].rsplit('.').next().unwrap_or_default()) }
        }
    } }
}

impl Page for Hierarchy {
    fn load(visit: &Visit) -> Result<Self> {
        let (view, name) = (visit.view()?, visit.tail.clone());
        let prefix = if name.is_empty() { String::new() } else { format!("{name}.") };
        let mut all = view.groups();
        all.retain(|group| {
            group.count > 0 && (group.name.as_str() == name || group.name.as_str().starts_with(&prefix))
        });
        if all.is_empty() && !name.is_empty() {
            return Err(Failure::absent("hierarchy"));
        }
        let (is_flat, mut levels) = (all.len() <= MAX_FLAT, BTreeMap::<String, Vec<Leaf>>::new());
        let mut largest: Vec<_> = all.iter().filter(|_| !is_flat).collect();
        largest.sort_by_key(|group| Reverse(group.count));
        let largest =
            largest.iter().take(LARGEST_SHOWN).map(|group| (group.name.to_string(), group.count.into())).collect();
        for group in all {
            let name = group.name.to_string();
            let dot = name.get(prefix.len()..).and_then(|rest| rest.find('.')).filter(|_| !is_flat);
            let level = levels.entry(name[..dot.map_or(name.len(), |dot| prefix.len() + dot)].into()).or_default();
            level.push(Leaf {
                name,
                description: visit.shown(&group.listing.description),
                articles: group.count.into(),
            });
        }
        let mut page =
            Self { name, edition: view.scope().edition, hierarchies: Vec::new(), groups: Vec::new(), largest };
        for (name, leaves) in levels {
            match leaves.len() as u64 {
                1 => page.groups.extend(leaves),
                groups => page.hierarchies.push(Branch {
                    name,
                    groups,
                    articles: leaves.iter().map(|leaf| leaf.articles).sum(),
                }),
            }
        }
        Ok(page)
    }

    fn render(&self, _: &Visit) -> Document {
        let title = if self.name.is_empty() { "All groups".into() } else { format!("{}.*", self.name) };
        let main = html! {
            @if !self.name.is_empty() { (trail(&self.name)) }
            h1 { (title) }
            p.meta {
                "You are reading " (edition_name(self.edition)) ": " (edition_meaning(self.edition)) ". "
                a href="/summary" { "Summary of the archive" }
            }
            @if self.groups.is_empty() && self.hierarchies.is_empty() {
                p.notice { "This edition has no articles yet. The operator can bring some with " code { "compeer import" } " or " code { "compeer join" } "." }
            }
            div.beside[!self.largest.is_empty()] { ul.ranking.groups {
                @for Branch { name, groups, articles } in &self.hierarchies { li {
                    div { a href=(links::named("groups", name)) { b { (name) ".*" } } " " span.meta { (counted(*groups, "group")) } }
                    span { (HumanCount(*articles)) }
                } }
                @for Leaf { name, description, articles } in &self.groups { li {
                    div { a href=(links::group(name, Period::ALL)) { (name) } " " span.meta { (description) } }
                    span { (HumanCount(*articles)) }
                } }
            }
            @if !self.largest.is_empty() { aside {
                @let link = |name| html! { a href=(links::group(name, Period::ALL)) { (name) } };
                (ranking("Largest groups", self.largest.iter().map(|(name, count)| (link(name), *count))))
            } } }
        };
        Document::new(title, main)
    }
}
