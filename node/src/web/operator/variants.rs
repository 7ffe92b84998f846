//! The operator's list of articles whose copies differ, with a button to serve each copy.

use axum::response::{IntoResponse, Redirect, Response};
use compeer_protocol::{ContentPrefix, MessageId};
use maud::{Markup, html};
use tokio::runtime::Handle;

use crate::{
    service::{
        node::Node,
        operations::{
            rivalry::{SourceRecord, source_records},
            variant::{Copies, ListedCopy, NamedCopy, list_some, prefer_one, with_holders},
        },
        text::counted,
    },
    web::{
        components::{forms::Action, layout::Document},
        failure::{Failure, Result},
        links,
        request::{Fields, Request},
    },
};

const ARTICLES_SHOWN: usize = 50;
const PATH: &str = "/operator/variants";

pub(in crate::web) fn link_to(id: &MessageId) -> String {
    links::with_fields(PATH, [("id", id.as_str())])
}

/// The part of the operator's first page that tells of differing copies.
pub(super) fn summary(node: &Node) -> Result<Markup> {
    let variants = node.store().totals().variants;
    Ok(html! {
        @if variants == 0 { p.meta { "No article has copies that differ." } } @else {
            p { a href=(PATH) { (counted(variants, "further text")) } " under the ids of held articles." }
            @for warning in source_records(node)?.iter().filter_map(SourceRecord::warning) { p.notice { (warning) "." } }
        }
    })
}

pub(in crate::web) fn variants(request: &Request) -> Result<Response> {
    request.require_operator()?;
    let node = request.node();
    let id = request.field::<MessageId>("id")?;
    let listed = list_some(node, id.as_ref(), ARTICLES_SHOWN).map_err(Failure::bad_request)?;
    let Copies { copies, unasked } = Handle::current().block_on(with_holders(node, listed))?;
    let articles: Vec<_> = copies.chunk_by(|a, b| a.message_id == b.message_id).collect();
    let main = html! {
        nav.trail { a href="/operator" { "Operator" } }
        h1 { "Copies that differ" }
        @if articles.is_empty() { p.meta { "There are none." } }
        @if articles.len() == ARTICLES_SHOWN {
            p.meta { "These are the first " (ARTICLES_SHOWN) ". " code { "compeer variant list --limit N" } " lists more." }
        }
        @for reason in &unasked { p.notice { "Not known what it has: " (reason) "." } }
        @for of_article in articles {
            @let id = &of_article[0].message_id;
            h2 { a href=(links::article("id", id)) { bdi { (id) } } }
            .wide tabindex="0" { table {
                tr { th { "Copy" } th { "From" } th { "Members" } th { "Here" } }
                @for copy in of_article { (row(request, copy)) }
            } }
        }
    };
    Ok(Document::new("Copies that differ", main).respond(request))
}

fn row(request: &Request, copy: &ListedCopy) -> Markup {
    html! { tr {
        td { (copy.copy) ", " (counted(copy.bytes as u64, "byte")) }
        td { bdi { @match &copy.member { Some(name) => (name), None => (copy.source) } } br; small { (copy.arrived) } }
        td {
            @if !copy.served_by.is_empty() { "Served by " (copy.served_by.join(", ")) br; }
            @if !copy.kept_by.is_empty() { "Kept as a variant by " (copy.kept_by.join(", ")) }
        }
        td { @if copy.served {
            b { "Served" } @if let Some(because) = &copy.because { ", because " (because) }
        } @else {
            @let action = Action { path: "/operator/prefer", back: &request.here(), fields: &[("article", copy.message_id.as_str())] };
            (action.form(request, html! { button name="content" value=(copy.content) { "Serve this copy" } }))
        } }
    } }
}

/// Prefers the copy that the form names. It is named by its hash, since the numbers change if a copy is cancelled.
pub(in crate::web) fn prefer(request: &Request, fields: &Fields) -> Result<Response> {
    request.require_operator()?;
    let [article, content] = ["article", "content"].map(|name| fields.get(name).map_or("", String::as_str));
    let message_id: MessageId = article.parse().map_err(Failure::bad_request)?;
    let content: ContentPrefix = content.parse().map_err(Failure::bad_request)?;
    let copies = request.node().store().variants(message_id.key().short())?;
    let position = copies.iter().position(|copy| copy.content == content).ok_or_else(|| Failure::not_found("copy"))?;
    let back = link_to(&message_id);
    prefer_one(request.node(), &NamedCopy { message_id, copy: Some(position + 1) }).map_err(Failure::bad_request)?;
    Ok(Redirect::to(&back).into_response())
}
