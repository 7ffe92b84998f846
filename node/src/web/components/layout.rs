//! The frame around every page: its head, its header and its footer.

use axum::response::Response;
use compeer_protocol::Edition;
use maud::{DOCTYPE, Markup, html};

use super::{
    article::ShownHeading,
    forms::Action,
    widgets::{edition_meaning, edition_name},
};
use crate::{
    service::text::is_commanding,
    web::{headers::with_content_type, links, request::Request},
};

/// The search index is always a little behind the archive. Readers are told when it lacks more articles than this.
const NOTABLE_LAG: u64 = 200;
/// These fields stay as they are when the visitor edits a search.
const KEPT_IN_SEARCH: [&str; 5] = ["group", "author", "period", "order", "edition"];

/// The title and the content of a page, before the frame is put around them.
pub(in crate::web) struct Document {
    title: String,
    /// This markup is added to the page's `<head>`.
    head: Markup,
    main: Markup,
}

/// Turns markup into text. It replaces characters that would control a terminal, reverse the direction of the text,
/// or make XML invalid.
pub(in crate::web) fn sanitized(markup: Markup) -> String {
    let is_unfit = |c| (is_commanding(c) && c != '\n' && c != '\t') || c == '\u{fffe}' || c == '\u{ffff}';
    markup.into_string().replace(is_unfit, "\u{fffd}")
}

impl Document {
    pub(in crate::web) fn new(title: impl Into<String>, main: Markup) -> Self {
        Self { title: title.into(), head: html! {}, main }
    }

    /// Names the Atom feed that goes with the page.
    pub(in crate::web) fn with_feed(self, url: &str) -> Self {
        Self { head: html! { link rel="alternate" type="application/atom+xml" href=(url); }, ..self }
    }

    /// Adds Dublin Core metadata about the article that the page shows.
    pub(in crate::web) fn with_metadata(self, heading: &ShownHeading) -> Self {
        let head = html! {
            link rel="schema.DC" href="http://purl.org/dc/elements/1.1/";
            meta name="DC.title" content=(heading.subject);
            meta name="DC.creator" content=(heading.author.name);
            @if let Some(date) = heading.date { meta name="DC.date" content=(date.0.to_rfc3339()); }
            @for group in &heading.groups { meta name="DC.subject" content=(group); }
            meta name="DC.identifier" content=(links::news(&heading.message_id));
            meta name="DC.type" content="Text";
        };
        Self { head, ..self }
    }

    pub(in crate::web) fn respond(self, request: &Request) -> Response {
        let name = request.node().site.settings().name.clone();
        let may_read = request.view().is_ok();
        let lag = if may_read { request.node().store().search_lag().unwrap_or(0) } else { 0 };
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
                    (masthead(request))
                    main #main {
                        @if lag > NOTABLE_LAG {
                            p.notice { "New articles are still being indexed. Lists, threads and searches may lack some." }
                        }
                        (self.main)
                    }
                    footer.site {
                        span { "Compeer at " (name) }
                        @if let Some((account, _)) = &request.visitor.account {
                            (Action { path: "/logout", back: &request.here(), fields: &[] }.form(request, html! { button { "Log out " (account) } }))
                        }
                    }
                }
            }
        };
        with_content_type("text/html; charset=utf-8", sanitized(page))
    }
}

fn masthead(request: &Request) -> Markup {
    html! { header.site {
        a.home href="/" { "Compeer" }
        @if let (Ok(view), Some(allowed)) = (request.view(), &request.visitor.read_scope) {
            form role="search" action="/search" {
                input type="search" name="q" value=[request.fields.get("q")] placeholder="Search the archive" aria-label="Search";
                @for name in KEPT_IN_SEARCH {
                    @if let Some(value) = request.fields.get(name).filter(|_| request.path == "/search") {
                        input type="hidden" name=(name) value=(value);
                    }
                }
                button { "Search" }
            }
            nav.editions aria-label="Edition" {
                @for edition in Edition::ALL.into_iter().filter(|&edition| allowed.edition.holds(edition)) {
                    a href=(links::with_fields(&format!("/edition/{edition}"), [("back", &*request.here_with("edition", ""))])) rel="nofollow" title={ "Show " (edition_meaning(edition)) }
                        aria-current=[(edition == view.scope().edition).then_some("true")] { (edition_name(edition)) }
                }
            }
        }
        (account_links(request))
    } }
}

fn account_links(request: &Request) -> Markup {
    let visitor = &request.visitor;
    if visitor.account.is_none() {
        return html! { a href=(links::with_fields("/login", [("back", &*request.here())])) { "Log in" } };
    }
    let keeps_marks = !request.node().store().is_read_only();
    let pages = [
        ("/", "Home", true),
        ("/groups", "Groups", true),
        ("/my/stars", "Stars", keeps_marks),
        ("/my/posts", "My posts", keeps_marks && visitor.may_post),
        ("/my/hidden", "Hidden", keeps_marks),
        ("/operator", "Operator", visitor.is_operator),
    ];
    html! { nav.account aria-label="Your pages" {
        @for (path, name, _) in pages.into_iter().filter(|&(.., is_offered)| is_offered) {
            a href=(path) aria-current=[(path == request.path).then_some("page")] { (name) }
        }
    } }
}
