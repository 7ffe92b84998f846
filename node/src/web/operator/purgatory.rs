//! The authors who await a verdict.

use axum::response::{IntoResponse, Redirect, Response};
use compeer_peering::curation::AuthorReport;
use compeer_protocol::MessageId;
use maud::{Markup, html};

use super::check_operator;
use crate::{
    cli::commands::author::{self, Command, Whom},
    service::text::counted,
    web::{
        layout::token,
        links,
        visit::{Failure, Fields, Result, Visit},
    },
};

const AUTHORS_SHOWN: usize = 25;

pub(super) fn queue(visit: &Visit) -> Result<Markup> {
    let reports = visit.node().site.purgatory(AUTHORS_SHOWN)?;
    Ok(html! {
        @match visit.fields.get("done").map(String::as_str) {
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
                (token(visit))
                input type="hidden" name="article" value=(latest);
                button name="verdict" value="vouch" { "Vouch" } " " button.grave name="verdict" value="ban" { "Ban" }
            }
        } } }
    })
}

pub(in crate::web) fn verdict(visit: &Visit, fields: &Fields) -> Result<Response> {
    check_operator(visit)?;
    let [article, verdict] = ["article", "verdict"].map(|name| fields.get(name).map_or("", String::as_str));
    let id: MessageId = article.parse().map_err(Failure::bad)?;
    visit.node().site.subjects(id.key())?.ok_or_else(|| Failure::absent("article"))?;
    let command = match verdict {
        "vouch" => Command::Vouch(Whom::named(article)),
        "ban" => Command::Ban(Whom::named(article)),
        _ => return Err(Failure::bad("verdict: it is vouch or ban")),
    };
    author::carry_out(visit.node(), command)?;
    Ok(Redirect::to(&format!("/operator?done={verdict}#purgatory")).into_response())
}
