//! Small pieces of markup and wording that several pages use.

use compeer_protocol::Edition;
use maud::{Markup, html};

use crate::{
    service::text::counted,
    web::{links, request::Request},
};

pub(in crate::web) fn edition_name(edition: Edition) -> &'static str {
    match edition {
        Edition::Cur => "Cur",
        Edition::Pur => "Pur",
        Edition::Raw => "Raw",
    }
}

pub(in crate::web) fn edition_meaning(edition: Edition) -> &'static str {
    match edition {
        Edition::Cur => "authors in good standing",
        Edition::Pur => "authors in good standing, and those not yet known",
        Edition::Raw => "everything, spam included",
    }
}

/// Links to each hierarchy above a group's name.
pub(in crate::web) fn breadcrumbs(name: &str) -> Markup {
    html! { nav.trail aria-label="Hierarchy" {
        a href="/" { "All groups" }
        @for (dot, _) in name.match_indices('.') {
            " › " a href=(links::named("groups", &name[..dot])) { (name[..dot].rsplit('.').next().unwrap_or_default()) }
        }
    } }
}

/// Links to the previous and the next page of a list, if it has more than one.
pub(in crate::web) fn pager(request: &Request, page: usize, pages: usize) -> Markup {
    let previous = if page > 1 { Some(request.link_with("page", page - 1)) } else { None };
    let next = if page < pages { Some(request.link_with("page", page + 1)) } else { None };
    html! { @if pages > 1 { nav.pager aria-label="Pages" {
        a rel="prev" href=[previous] { "← Previous" }
        span { "Page " (page) " of " (indicatif::HumanCount(pages as u64)) }
        a rel="next" href=[next] { "Next →" }
    } } }
}

/// A titled list of names, each with its number of articles.
pub(in crate::web) fn ranking(title: &str, rows: impl Iterator<Item = (Markup, u64)>) -> Markup {
    html! { section {
        h2 { (title) }
        ul.ranking { @for (name, count) in rows {
            li { (name) span title=(counted(count, "article")) { (indicatif::HumanCount(count)) } }
        } }
    } }
}

/// Names the parts of the archive that a page had to do without.
pub(in crate::web) fn out_of_reach(parts: &[String]) -> Markup {
    html! { @if !parts.is_empty() { p.notice role="status" { "This page may lack articles. Out of reach just now: " (parts.join("; ")) "." } } }
}
