//! Small pieces of markup and wording that several pages use.

use compeer_protocol::Edition;
use indicatif::HumanCount;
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
        a href="/groups" { "All groups" }
        @for (dot, _) in name.match_indices('.') {
            " › " a href=(links::named("groups", &name[..dot])) { (name[..dot].rsplit('.').next().unwrap_or_default()) }
        }
    } }
}

/// Puts links to the other pages of a list above and below it, if it has more than one.
pub(in crate::web) fn paged(request: &Request, page: usize, pages: usize, list: Markup) -> Markup {
    let link = |page| request.link_with("page", page);
    let pager = |label| {
        html! { @if pages > 1 { nav.pager aria-label=(label) {
            span { @if page > 1 { a href=(link(1)) { "First" } a rel="prev" href=(link(page - 1)) { "← Previous" } } }
            span { "Page " (page) " of " (HumanCount(pages as u64)) }
            span { @if page < pages { a rel="next" href=(link(page + 1)) { "Next →" } a href=(link(pages)) { "Last" } } }
        } } }
    };
    html! { (pager("Pages")) (list) (pager("Pages, again")) }
}

/// A titled list of names. Each has its number of articles, and the address that lists those.
pub(in crate::web) fn ranking<'a>(title: &str, rows: impl Iterator<Item = (&'a str, u64, String)>) -> Markup {
    html! { section {
        h2 { (title) }
        ul.ranking { @for (name, count, link) in rows {
            li { a href=(link) { bdi { (name) } " " span title=(counted(count, "article")) { (HumanCount(count)) } } }
        } }
    } }
}

/// Tells a visitor who has chosen a narrow edition how many more articles a page has in the widest that they may read.
pub(in crate::web) fn more_in_wider_edition(request: &Request, more: u64) -> Markup {
    html! { @if let Some(allowed) = request.visitor.read_scope.as_ref().filter(|_| more > 0) { p.notice {
        (edition_name(allowed.edition)) " has " (counted(more, "more article")) " here. "
        a href=(request.link_with("edition", allowed.edition)) { "Show this in " (edition_name(allowed.edition)) }
    } } }
}

/// Names the parts of the archive that a page had to do without.
pub(in crate::web) fn out_of_reach(parts: &[String]) -> Markup {
    html! { @if !parts.is_empty() { p.notice role="status" { "This page may lack articles. Out of reach just now: " (parts.join("; ")) "." } } }
}
