//! The pages that list an account's unread articles, its stars, and what it hides.

use axum::response::Response;
use compeer_protocol::{GroupName, ShortKey};
use compeer_store::search::{Query, Ranking};
use maud::{Markup, html};

use super::following::{MAX_UNREAD, catch_up_button, unread_count, unread_in};
use crate::{
    service::{
        reading::lists::{HIDDEN_AUTHORS, HIDDEN_THREADS},
        text::counted,
    },
    web::{
        components::{
            article::ShownHeading,
            forms::{Action, button},
            layout::Document,
            widgets::paged,
        },
        failure::{Failure, Result},
        links,
        request::{Request, parsed_in},
    },
};

const ROWS_ON_A_PAGE: usize = 50;
/// Each hidden author's name takes a search.
const HIDDEN_ON_A_PAGE: usize = 20;

fn article_list(request: &Request, keys: &[ShortKey]) -> Result<Markup> {
    let (page, positions) = request.page(ROWS_ON_A_PAGE)?;
    let pages = keys.len().div_ceil(ROWS_ON_A_PAGE);
    request.check_page(pages)?;
    let mut headings = Vec::new();
    for &key in keys.iter().take(positions.end).skip(positions.start) {
        headings.extend(request.view()?.heading(key)?);
    }
    let rows = html! { ol.entries { @for heading in &headings { li { (ShownHeading::of(request, heading).row()) } } } };
    Ok(paged(request, page, pages, rows))
}

pub(in crate::web) fn unread(request: &Request) -> Result<Response> {
    let personal = request.require_personal()?;
    let name: GroupName = parsed_in(&request.fields, "group")?;
    let group = personal.view.group(name.as_str()).ok_or_else(|| Failure::not_found("group"))?;
    let unread = unread_in(&personal, &group, &personal.hidden()?)?;
    let keys: Vec<_> = unread.iter().take(MAX_UNREAD).map(|entry| entry.key).collect();
    let title = format!("{} in {name}", unread_count(&unread));
    let main = html! {
        nav.trail aria-label="Group" { a href=(links::named("group", name.as_str())) { (name) } }
        h1 { (title) }
        @if !keys.is_empty() { p.meta { "The article that arrived last comes first." } }
        .buttons { (catch_up_button(request, &name, &unread)) }
        (article_list(request, &keys)?)
    };
    Ok(Document::new(title, main).respond(request))
}

pub(in crate::web) fn stars(request: &Request) -> Result<Response> {
    let keys = request.require_personal()?.starred()?;
    let main = html! {
        h1 { (counted(keys.len() as u64, "starred article")) }
        p.meta { "Star an article with the button below its text. A mail program shows these articles as flagged." }
        (article_list(request, &keys)?)
    };
    Ok(Document::new("Stars", main).respond(request))
}

pub(in crate::web) fn hidden(request: &Request) -> Result<Response> {
    let personal = request.require_personal()?;
    let (page, positions) = request.page(HIDDEN_ON_A_PAGE)?;
    let authors = HIDDEN_AUTHORS.of(&personal.account)?;
    let threads = HIDDEN_THREADS.of(&personal.account)?;
    let pages = authors.len().max(threads.len()).div_ceil(HIDDEN_ON_A_PAGE);
    request.check_page(pages)?;
    let stop_hiding = |path, field| {
        Action { path, back: "/my/hidden", fields: &[field] }.form(request, button("unhide", "Stop hiding"))
    };
    let mut author_rows = Vec::new();
    for author in authors.iter().take(positions.end).skip(positions.start) {
        let latest = personal.view.search(&Query::default().by(*author), Ranking::Newest, 0..1)?.hits.pop();
        let name = latest.map_or(format!("The author {author}"), |heading| heading.from);
        author_rows.push((links::author(*author), name, author.to_string()));
    }
    let mut thread_rows = Vec::new();
    for id in threads.iter().take(positions.end).skip(positions.start) {
        let heading = personal.view.heading(id.key().short())?;
        let name = heading.map_or(id.to_string(), |heading| ShownHeading::of(request, &heading).subject);
        thread_rows.push((links::article("thread", id), name, id.to_string()));
    }
    let lists = html! {
        h2 { (counted(authors.len() as u64, "author")) }
        ul.entries.queue { @for (link, name, id) in &author_rows {
            li { a href=(link) { bdi { (name) } } (stop_hiding("/my/author", ("author", id))) }
        } }
        h2 { (counted(threads.len() as u64, "thread")) }
        ul.entries.queue { @for (link, name, id) in &thread_rows {
            li { a href=(link) { bdi { (name) } } (stop_hiding("/my/thread", ("id", id))) }
        } }
    };
    let main = html! {
        h1 { "What you hide" }
        p.meta {
            "Only you see this list. What is on it is left out of groups, your front page and your unread counts, but a "
            "search still finds it. Hide an author on their page, and a thread on its page."
        }
        (paged(request, page, pages, lists))
    };
    Ok(Document::new("What you hide", main).respond(request))
}
