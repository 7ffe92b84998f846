//! The operator's list of unknown authors, with a form to vouch for each or ban them.

use axum::response::{IntoResponse, Redirect, Response};
use compeer_peering::curation::AuthorReport;
use compeer_protocol::MessageId;
use maud::{Markup, html};

use crate::{
    service::{
        operations::{
            author::{AuthorRequest, Whom},
            operation::BlockingOperation,
        },
        text::counted,
    },
    web::{
        components::forms::form_token,
        failure::{Failure, Result},
        links,
        request::{Fields, Request},
    },
};

const AUTHORS_SHOWN: usize = 25;

pub(super) fn queue(request: &Request) -> Result<Markup> {
    let reports = request.node().site.purgatory(AUTHORS_SHOWN)?;
    Ok(html! {
        @match request.fields.get("done").map(String::as_str) {
            Some("vouch") => p.notice role="status" { "Vouched for: that author's articles are in Cur. " code { "compeer author clear" } " undoes it." },
            Some("ban") => p.notice role="status" { "Banned: that author's articles are kept to Raw. " code { "compeer author clear" } " undoes it." },
            _ => {}
        }
        p.meta { @if reports.is_empty() { "Purgatory is empty." } @else { "The unknown authors with the most articles, each with their latest." } }
        ol.entries.queue { @for AuthorReport { articles, latest, subject, day, explanation } in &reports { li {
            div {
                b { bdi { (explanation.author) } }
                p.meta { (counted(*articles, "article")) " · " (day) " · " a href=(links::article("id", &latest.parse()?)) { bdi { (subject) } } }
            }
            form method="post" action="/operator/verdict" {
                (form_token(request))
                input type="hidden" name="article" value=(latest);
                button name="verdict" value="vouch" { "Vouch" } " " button.grave name="verdict" value="ban" { "Ban" }
            }
        } } }
    })
}

/// Vouches for or bans the author of the article that the form names.
pub(in crate::web) fn verdict(request: &Request, fields: &Fields) -> Result<Response> {
    request.require_operator()?;
    let [article, verdict] = ["article", "verdict"].map(|name| fields.get(name).map_or("", String::as_str));
    let id: MessageId = article.parse().map_err(Failure::bad_request)?;
    request.node().site.subjects(id.key())?.ok_or_else(|| Failure::not_found("article"))?;
    let command = match verdict {
        "vouch" => AuthorRequest::Vouch(Whom::named(article)),
        "ban" => AuthorRequest::Ban(Whom::named(article)),
        _ => return Err(Failure::bad_request("verdict: it is vouch or ban")),
    };
    command.run(request.node())?;
    Ok(Redirect::to(&format!("/operator?done={verdict}#purgatory")).into_response())
}
