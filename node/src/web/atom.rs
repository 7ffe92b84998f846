//! Atom feeds (RFC 4287).

use std::ops::ControlFlow;

use axum::response::Response;
use compeer_protocol::pyramid::Period;
use compeer_store::{Heading, Order, search::Ranking};
use maud::{PreEscaped, html};

use super::{
    entry::Full,
    layout::harmless,
    links,
    pages::search::query_of,
    visit::{Result, Visit, typed},
    visitor::header,
};

const ENTRIES: usize = 30;
const MAX_TEXT_BYTES: usize = 32 << 10;

/// What came last, whatever its date.
pub(super) fn of_group(visit: &Visit) -> Result<Response> {
    let (view, group, mut ids) = (visit.view()?, visit.group(&visit.tail)?, Vec::new());
    view.scan(&group, group.low..=group.high, Order::Down, |row| {
        ids.extend(row.overview().id());
        if ids.len() < ENTRIES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    let headings = ids.iter().filter_map(|id| view.heading(id.key().short()).transpose());
    let headings = headings.collect::<compeer_store::Result<Vec<_>>>()?;
    feed(visit, group.name.as_str(), &links::group(group.name.as_str(), Period::ALL), &headings)
}

pub(super) fn of_search(visit: &Visit) -> Result<Response> {
    let (view, (text, query)) = (visit.view()?, query_of(visit)?);
    feed(visit, text, &links::search(text), &view.search(&query, Ranking::Newest, 0..ENTRIES)?.hits)
}

fn feed(visit: &Visit, title: &str, page: &str, headings: &[Heading]) -> Result<Response> {
    let scheme = if visit.visitor.is_secure { "https" } else { "http" };
    let site = format!("{scheme}://{}", header(&visit.headers, "host").unwrap_or_default());
    let updated = headings.iter().filter_map(|heading| heading.time).max().unwrap_or_default();
    let feed = html! {
        (PreEscaped("<?xml version=\"1.0\" encoding=\"utf-8\"?>\n"))
        feed xmlns="http://www.w3.org/2005/Atom" {
            id { (site) (page) }
            title { (title) }
            updated { (updated.to_rfc3339()) }
            link rel="self" href={ (site) (visit.link_with("page", "")) } {}
            link href={ (site) (page) } {}
            @for heading in headings {
                @let Full { entry, text, .. } = Full::of(visit, heading)?;
                entry {
                    id { (links::news(&entry.message_id)) }
                    title { (entry.subject) }
                    author { name { (entry.author.name) } uri { (site) (links::author(entry.author.id)) } }
                    updated { (heading.time.unwrap_or_default().to_rfc3339()) }
                    link href={ (site) (links::article("id", &entry.message_id)) } {}
                    @for group in &entry.groups { category term=(group) {} }
                    content type="text" { (&text[..text.floor_char_boundary(MAX_TEXT_BYTES)]) }
                }
            }
        }
    };
    Ok(typed("application/atom+xml; charset=utf-8", harmless(feed)))
}
