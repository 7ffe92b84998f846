//! Gives, lists and undoes the operator's verdicts on authors.

use axum::response::{IntoResponse, Redirect, Response};
use compeer_peering::curation::{Ruling, Subject, Verdict};
use compeer_protocol::MessageId;
use maud::{Markup, html};

use crate::{
    service::{
        operations::author::{VerdictEffect, set_verdict},
        text::counted,
    },
    web::{
        components::{forms::Action, layout::Document, widgets::paged},
        failure::{Failure, Result},
        links,
        request::{Fields, Request, connection::LastVerdict, parsed_in, value_in},
    },
};

const VERDICTS_ON_A_PAGE: usize = 100;

/// The buttons that give a verdict on an article's author.
pub(super) fn buttons(request: &Request, article: &MessageId) -> Markup {
    let action = Action { path: "/operator/verdict", back: &request.here(), fields: &[("article", article.as_str())] };
    action.form(
        request,
        html! { button name="verdict" value="vouch" { "Vouch" } button.grave name="verdict" value="ban" { "Ban" } },
    )
}

/// The button puts `earlier` in place of the verdict on a subject.
fn undo_button(request: &Request, subject: &Subject, earlier: Option<&Verdict>, back: &str) -> Markup {
    let earlier = serde_json::json!(earlier).to_string();
    let fields = &[("subject", &*subject.to_string()), ("earlier", &*earlier)];
    Action { path: "/operator/verdict", back, fields }
        .form(request, html! { button name="verdict" value="clear" { "Undo" } })
}

/// A verdict in words, with a button to undo it if it is this operator's own.
fn with_undo(request: &Request, ruling: &Ruling) -> Markup {
    html! {
        bdi { (ruling) }
        @if ruling.by.is_none() { (undo_button(request, &ruling.subject, None, &request.here())) }
    }
}

/// The verdicts that cover an article's author, and the buttons to give one.
pub(in crate::web) fn on_author_of(request: &Request, article: &MessageId) -> Result<Markup> {
    let site = &request.node().site;
    let Some(subjects) = site.subjects(article.key())? else { return Ok(html! {}) };
    let mut rulings = site.verdicts()?;
    rulings.retain(|ruling| subjects.contains(&ruling.subject));
    Ok(html! { (buttons(request, article)) @for ruling in &rulings { (with_undo(request, ruling)) } })
}

pub(in crate::web) fn list(request: &Request) -> Result<Response> {
    request.require_operator()?;
    let rulings = request.node().site.verdicts()?;
    let (page, positions) = request.page(VERDICTS_ON_A_PAGE)?;
    let pages = rulings.len().div_ceil(VERDICTS_ON_A_PAGE);
    request.check_page(pages)?;
    let shown = rulings.iter().take(positions.end).skip(positions.start);
    let main = html! {
        nav.trail aria-label="Way back" { a href="/operator" { "Operator" } }
        h1 { (counted(rulings.len() as u64, "verdict")) }
        p.meta { "Give a verdict on an author's page, or in " a href="/operator/purgatory" { "purgatory" } "." }
        (paged(request, page, pages, html! { ul.entries.queue { @for ruling in shown { li { (with_undo(request, ruling)) } } } }))
    };
    Ok(Document::new("Verdicts", main).respond(request))
}

/// The operator's own verdict on the subject that is written so.
fn own_ruling(request: &Request, subject: &str) -> Result<Option<Ruling>> {
    let mut rulings = request.node().site.verdicts()?.into_iter();
    Ok(rulings.find(|ruling| ruling.by.is_none() && ruling.subject.to_string() == subject))
}

/// Leads to a page of its own. Back in a list, a second click would hit the author who has moved up.
pub(in crate::web) fn give(request: &Request, form: &Fields) -> Result<Response> {
    request.require_operator()?;
    let verb = value_in(form, "verdict");
    let verdict = match verb {
        "vouch" => Some(Verdict::Vouch),
        "ban" => Some(Verdict::Ban),
        "clear" if value_in(form, "earlier").is_empty() => None,
        "clear" => serde_json::from_str(value_in(form, "earlier"))
            .map_err(|_| Failure::bad_request("earlier: it is not a verdict"))?,
        _ => return Err(Failure::bad_request("verdict: it is vouch, ban or clear")),
    };
    let subject = if verb != "clear" {
        let subjects = request.node().site.subjects(parsed_in::<MessageId>(form, "article")?.key())?;
        let [author, ..] = subjects.ok_or_else(|| Failure::not_found("article"))?;
        Some(author)
    } else {
        own_ruling(request, value_in(form, "subject"))?.map(|ruling| ruling.subject)
    };
    let name = subject.as_ref().map_or(value_in(form, "subject").into(), Subject::to_string);
    if let Some(subject) = subject {
        let mut last_verdict = request.connection.shared.last_verdict.lock();
        let replaced = own_ruling(request, &name)?.map(|ruling| ruling.verdict).filter(|_| verb != "clear");
        let effect = set_verdict(request.node(), subject, verdict)?;
        if effect.has_changed {
            *last_verdict = Some(LastVerdict { effect, replaced });
        }
    }
    let outcome = links::with_fields("/operator/outcome", [("subject", &*name), ("back", &request.here())]);
    Ok(Redirect::to(&outcome).into_response())
}

/// Tells how a subject stands now, and what the last verdict on it has moved.
pub(in crate::web) fn outcome(request: &Request) -> Result<Response> {
    request.require_operator()?;
    let subject = value_in(&request.fields, "subject");
    let back = links::local(value_in(&request.fields, "back"));
    let ruling = own_ruling(request, subject)?;
    let verdict = ruling.as_ref().map(|ruling| &ruling.verdict);
    let last_verdict = request.connection.shared.last_verdict.lock();
    let last = last_verdict
        .as_ref()
        .filter(|last| last.effect.subject.to_string() == subject && last.effect.verdict.as_ref() == verdict);
    let effect = last.map(|last| &last.effect);
    let replaced = last.and_then(|last| last.replaced.as_ref());
    let main = html! { .single {
        h1 { "Verdict" }
        p.notice role="status" {
            @match &ruling { Some(ruling) => bdi { (ruling) }, None => { "You now have no verdict on the " bdi { (subject) } "." } }
            @if let Some(VerdictEffect { cur, pur, remaining, .. }) = effect {
                " Cur has " (change(*cur)) ", and Pur has " (change(*pur)) "."
                @if let Some(ruling) = remaining { " Still in force: " bdi { (ruling) } }
            }
        }
        .buttons { a.button href=(back) { "Go on" } a href="/operator/verdicts" { "All verdicts" } }
        @if let Some(ruling) = &ruling { .buttons { (undo_button(request, &ruling.subject, replaced, back)) } }
    } };
    drop(last_verdict);
    Ok(Document::new("Verdict", main).respond(request))
}

fn change(gain: i64) -> String {
    match gain {
        0 => "not changed".into(),
        1.. => format!("gained {}", counted(gain.unsigned_abs(), "article")),
        _ => format!("lost {}", counted(gain.unsigned_abs(), "article")),
    }
}
