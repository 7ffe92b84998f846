//! The operator's list of unknown authors, with a form to vouch for each or ban them.

use axum::response::Response;
use compeer_peering::curation::AuthorReport;
use compeer_protocol::MessageId;
use maud::{Markup, html};

use super::verdicts;
use crate::{
    service::text::counted,
    web::{
        components::layout::Document,
        failure::{Failure, Result},
        links,
        request::Request,
    },
};

const AUTHORS_ON_A_PAGE: usize = 25;
/// Making the list holds up intake, for longer the further down it goes.
const MAX_PAGES: usize = 40;
const PATH: &str = "/operator/purgatory";

pub(in crate::web) fn page(request: &Request) -> Result<Response> {
    request.require_operator()?;
    let main = html! {
        nav.trail aria-label="Way back" { a href="/operator" { "Operator" } }
        h1 { "Purgatory" }
        (queue(request)?)
    };
    Ok(Document::new("Purgatory", main).respond(request))
}

pub(super) fn queue(request: &Request) -> Result<Markup> {
    let (page, positions) = request.page(AUTHORS_ON_A_PAGE)?;
    if page > MAX_PAGES {
        return Err(Failure::bad_request("This list ends here. `compeer author review --limit N` goes further."));
    }
    let reports = request.node().site.purgatory(positions.end + 1)?;
    request.check_page(reports.len().div_ceil(AUTHORS_ON_A_PAGE))?;
    let link = |page: usize| links::with_fields(PATH, [("page", &*page.to_string())]);
    Ok(html! {
        p.meta { @if reports.is_empty() { "Purgatory is empty." } @else { "The unknown authors with the most articles, each with their latest." } }
        ol.entries.queue { @for report in reports.iter().take(positions.end).skip(positions.start) { (row(request, report)?) } }
        nav.pager aria-label="Pages" {
            span { @if page > 1 { a rel="prev" href=(link(page - 1)) { "← Previous" } } }
            span { @if reports.len() > positions.end { a rel="next" href=(link(page + 1)) { "More authors →" } } }
        }
    })
}

fn row(
    request: &Request,
    AuthorReport { articles, latest, subject, day, explanation }: &AuthorReport,
) -> Result<Markup> {
    let latest: MessageId = latest.parse()?;
    // These articles are not in Cur, which the operator may have chosen to read.
    let in_widest_edition = |link: String| links::with_fields(&link, [("edition", "raw")]);
    let widest = request.wider_view();
    let author = widest.as_ref().unwrap_or(request.view()?).heading(latest.key().short())?;
    Ok(html! { li {
        div {
            b { bdi { (explanation.author) } }
            p.meta {
                a href=[author.map(|heading| in_widest_edition(links::author(heading.author_id)))] { (counted(*articles, "article")) }
                " · " (day) " · " a href=(in_widest_edition(links::article("id", &latest))) { bdi { (subject) } }
            }
        }
        (verdicts::buttons(request, &latest))
    } })
}
