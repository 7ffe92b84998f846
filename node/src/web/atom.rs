//! Atom feeds (RFC 4287) of a group and of a search.

use std::ops::ControlFlow;

use axum::response::Response;
use compeer_protocol::{Time, pyramid::Period};
use compeer_store::{Heading, Order};
use maud::{PreEscaped, html};

use super::{
    components::{article::ShownArticle, filters::Filters, findings::Findings, layout::sanitized},
    failure::Result,
    headers::{header_value, with_content_type},
    links,
    request::Request,
};

const MAX_ENTRIES: usize = 30;
const MAX_TEXT_BYTES: usize = 32 << 10;

/// The feed of the articles that arrived last in a group, whatever their dates are.
pub(super) fn of_group(request: &Request) -> Result<Response> {
    let view = request.view()?;
    let group = request.open_group(&request.path_argument)?.group;
    let mut ids = Vec::new();
    view.scan(&group, group.low..=group.high, Order::Down, |row| {
        ids.extend(row.overview().id());
        if ids.len() < MAX_ENTRIES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    let mut headings = Vec::new();
    for id in ids {
        headings.extend(view.heading(id.key().short())?);
    }
    feed(request, group.name.as_str(), &links::group(group.name.as_str(), Period::ALL), &headings)
}

/// The feed of the newest articles that a search finds.
pub(super) fn of_search(request: &Request) -> Result<Response> {
    let view = request.view()?;
    let filters = Filters::of_search(request)?;
    let mut headings = Vec::new();
    for hit in Findings::of(request, &filters.terms(), 0..MAX_ENTRIES)?.results.hits {
        view.bring(hit.id.key().short())?;
        headings.extend(view.heading(hit.id.key().short())?);
    }
    feed(request, &filters.title(), &filters.link(request, "/search"), &headings)
}

fn feed(request: &Request, title: &str, page: &str, headings: &[Heading]) -> Result<Response> {
    let scheme = if request.visitor.is_secure { "https" } else { "http" };
    let site = format!("{scheme}://{}", header_value(&request.headers, "host").unwrap_or_default());
    let view = request.view()?;
    // An entry must have a date. For an undated article, its arrival stands in.
    let time_of = |heading: &Heading| heading.time.or_else(|| Some(view.read(heading.handle).ok()?.arrived));
    let times: Vec<_> = headings.iter().map(time_of).collect();
    let updated: Time = times.iter().flatten().copied().max().or(view.last_change()?).unwrap_or_default();
    let feed = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n"))
        feed xmlns="http://www.w3.org/2005/Atom" {
            id { (site) (page) }
            title { (title) }
            updated { (updated.to_rfc3339()) }
            link rel="self" href={ (site) (request.here()) } {}
            link href={ (site) (page) } {}
            @for (heading, time) in headings.iter().zip(times) {
                @let ShownArticle { heading: shown, text, .. } = ShownArticle::of(request, heading)?;
                entry {
                    id { (links::news(&shown.message_id)) }
                    title { (shown.subject) }
                    author { name { (shown.author.name) } uri { (site) (links::author(shown.author.id)) } }
                    updated { (time.unwrap_or(updated).to_rfc3339()) }
                    link href={ (site) (links::article("id", &shown.message_id)) } {}
                    @for group in &shown.groups { category term=(group) {} }
                    content type="text" { (&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]) }
                }
            }
        }
    };
    Ok(with_content_type("application/atom+xml; charset=utf-8", sanitized(feed)))
}
