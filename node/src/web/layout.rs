//! What every page has.

use axum::response::Response;
use compeer_protocol::Edition;
use maud::{DOCTYPE, Markup, html};

use super::{
    entry::Entry,
    links,
    visit::{Visit, typed},
};
use crate::service::text::{counted, is_commanding};

/// Search is always a moment behind. Readers are told when it is more than this.
const NOTABLE_LAG: u64 = 200;

pub(super) struct Document {
    title: String,
    head: Markup,
    main: Markup,
}

/// Without what would command a terminal, turn a page around, or make a feed invalid.
pub(super) fn harmless(markup: Markup) -> String {
    let is_unfit = |c| is_commanding(c) && c != '\n' && c != '\t' || c == '\u{fffe}' || c == '\u{ffff}';
    markup.into_string().replace(is_unfit, "\u{fffd}")
}

pub(super) fn edition_name(edition: Edition) -> &'static str {
    ["Cur", "Pur", "Raw"][edition as usize]
}

pub(super) fn edition_meaning(edition: Edition) -> &'static str {
    ["authors in good standing", "authors in good standing, and those not yet known", "everything, spam included"]
        [edition as usize]
}

impl Document {
    pub(super) fn new(title: impl Into<String>, main: Markup) -> Self {
        Self { title: title.into(), head: html! {}, main }
    }

    pub(super) fn with_feed(self, url: &str) -> Self {
        Self { head: html! { link rel="alternate" type="application/atom+xml" href=(url); }, ..self }
    }

    /// With Dublin Core metadata.
    pub(super) fn about(self, entry: &Entry) -> Self {
        let head = html! {
            link rel="schema.DC" href="http://purl.org/dc/elements/1.1/";
            meta name="DC.title" content=(entry.subject);
            meta name="DC.creator" content=(entry.author.name);
            @if let Some(date) = entry.date { meta name="DC.date" content=(date.0.to_rfc3339()); }
            @for group in &entry.groups { meta name="DC.subject" content=(group); }
            meta name="DC.identifier" content=(links::news(&entry.message_id));
            meta name="DC.type" content="Text";
        };
        Self { head, ..self }
    }

    pub(super) fn respond(self, visit: &Visit) -> Response {
        let name = visit.node().site.settings().name.clone();
        let lag = visit.view().ok().and_then(|_| visit.node().store().search_lag().ok()).unwrap_or(0);
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · Compeer" }
                    link rel="stylesheet" href="/style.css";
                    link rel="icon" href="/icon.svg";
                    (self.head)
                }
                body {
                    a.skip href="#main" { "Skip to the content" }
                    (masthead(visit))
                    main #main {
                        @if lag > NOTABLE_LAG {
                            p.notice { "New articles are still being indexed. Lists, threads and searches may lack some." }
                        }
                        (self.main)
                    }
                    footer.site {
                        span { "Compeer at " (name) }
                        @match &visit.visitor.account {
                            Some((account, _)) => form method="post" action="/logout" { (token(visit)) button { "Log out " (account) } },
                            None => a href=(links::with_fields("/login", [("back", &*visit.link_with("page", ""))])) { "Log in" },
                        }
                    }
                }
            }
        };
        typed("text/html; charset=utf-8", harmless(page))
    }
}

fn masthead(visit: &Visit) -> Markup {
    html! { header.site {
        a.home href="/" { "Compeer" }
        @if let (Ok(view), Some(own)) = (visit.view(), &visit.visitor.reads) {
            form role="search" action="/search" {
                input type="search" name="q" value=[visit.fields.get("q")] placeholder="Search the archive" aria-label="Search";
                button { "Search" }
            }
            nav.editions aria-label="Edition" {
                @for edition in Edition::ALL.into_iter().filter(|&edition| own.edition.holds(edition)) {
                    a href=(visit.link_with("edition", edition)) rel="nofollow" title={ "Show " (edition_meaning(edition)) }
                        aria-current=[(edition == view.scope().edition).then_some("true")] { (edition_name(edition)) }
                }
            }
        }
        @if visit.visitor.is_operator { a href="/operator" { "Operator" } }
    } }
}

/// For each form that changes something.
pub(super) fn token(visit: &Visit) -> Markup {
    html! { input type="hidden" name="token" value=[visit.visitor.account.as_ref().map(|(_, session)| session)]; }
}

pub(super) fn pager(visit: &Visit, page: usize, pages: usize) -> Markup {
    html! { @if pages > 1 { nav.pager aria-label="Pages" {
        a rel="prev" href=[(page > 1).then(|| visit.link_with("page", page - 1))] { "← Previous" }
        span { "Page " (page) " of " (indicatif::HumanCount(pages as u64)) }
        a rel="next" href=[(page < pages).then(|| visit.link_with("page", page + 1))] { "Next →" }
    } } }
}

/// Names with their numbers of articles.
pub(super) fn ranking(title: &str, rows: impl Iterator<Item = (Markup, u64)>) -> Markup {
    html! { section {
        h2 { (title) }
        ul.ranking { @for (name, count) in rows {
            li { (name) span title=(counted(count, "article")) { (indicatif::HumanCount(count)) } }
        } }
    } }
}
