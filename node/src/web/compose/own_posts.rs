//! An account's own posts: how far each has got, and how to cancel it.

use axum::response::{IntoResponse, Redirect, Response};
use compeer_peering::nntp::PostFate;
use compeer_protocol::{Edition, MessageId, Scope, article::Head};
use compeer_store::{Heading, Stored};
use maud::{Markup, html};
use tokio::runtime::Handle;

use super::sending::post_once;
use crate::web::{
    components::{
        article::{Date, ShownHeading},
        forms::{Action, after_second_click, button},
        layout::Document,
    },
    failure::{Failure, Result},
    links,
    request::{Fields, Request, parsed_in},
};

/// Gives an article if the visitor's account has posted it. A poster sees their own article in any edition.
fn own_post(request: &Request, id: &MessageId) -> Result<Option<(Heading, Stored)>> {
    let view = request.node().store().view(Scope::of(Edition::Raw));
    let Some(heading) = view.heading(id.key().short())? else { return Ok(None) };
    let stored = view.read(heading.handle).ok().filter(|stored| request.has_posted(stored));
    Ok(stored.map(|stored| (heading, stored)))
}

/// The cancel of an article has an id that follows from the article's, so that it too is posted only once.
fn cancel_id(request: &Request, id: &MessageId) -> Result<MessageId> {
    let node = request.node();
    let hash =
        blake3::keyed_hash(&node.federation.identity().secret_for("compeer web cancel 1"), id.as_str().as_bytes());
    Ok(format!("<cancel.{}@{}>", &hash.to_hex()[..24], node.site.settings().name).parse()?)
}

pub(in crate::web) fn list(request: &Request) -> Result<Response> {
    let posts = request.require_personal()?.account.posts()?;
    let main = html! {
        h1 { "Your posts" }
        p.meta { @if posts.latest.is_empty() { "You have posted nothing from these pages yet." } @else { "These are the last that you have posted from these pages." } }
        @if request.visitor.may_post { .buttons { a.button href="/post" { "New post" } } }
        ol.entries { @for (id, time) in &posts.latest { li {
            a.title href=(links::article("my/post", id)) { @match own_post(request, id)? {
                Some((heading, _)) => bdi { (heading.subject) },
                None => "A post that is no longer here",
            } }
            p.meta { (Date(*time)) }
        } } }
    };
    Ok(Document::new("Your posts", main).respond(request))
}

pub(in crate::web) fn delivery(request: &Request) -> Result<Response> {
    let personal = request.require_personal()?;
    let id = request.id_in_path()?;
    let cancel = cancel_id(request, &id)?;
    let (title, content) = if let Some((heading, _)) = own_post(request, &id)? {
        ("Your post is on this node", held_post(request, &heading)?)
    } else if own_post(request, &cancel)?.is_some() {
        let content = html! {
            p { "This node no longer has it, and passes the cancel on. Many servers obey no cancel, so it may stay there." }
            (whereabouts(request, &cancel, "Where the cancel has got to")?)
        };
        ("Your post is cancelled", content)
    } else if personal.account.posts()?.latest.iter().any(|(posted, _)| *posted == id) {
        ("Your post is no longer here", html! { p { "It has been cancelled, taken down, or has expired." } })
    } else {
        return Err(Failure::not_found("post of yours"));
    };
    Ok(Document::new(title, html! { .single { h1 { (title) } (content) } }).respond(request))
}

fn held_post(request: &Request, heading: &Heading) -> Result<Markup> {
    let id = &heading.id;
    let is_shown = request.view()?.find(id.key().short())?.is_some();
    let cancel = Action { path: "/my/cancel", back: &request.here(), fields: &[("id", id.as_str())] };
    Ok(html! {
        @if is_shown { (ShownHeading::of(request, heading).row()) } @else {
            p.title { bdi { (heading.subject) } }
            p.notice { "Curation keeps it out of the edition that you are reading." }
            @if let Some(explanation) = request.node().site.explain(id.key())? {
                ul { @for reason in &explanation.reasons { li { (reason) } } }
            }
        }
        (whereabouts(request, id, "Where it has got to")?)
        .buttons { (after_second_click("Cancel this post", cancel.form(request, button("cancel", "Yes, withdraw it for good")))) }
    })
}

fn whereabouts(request: &Request, id: &MessageId, title: &str) -> Result<Markup> {
    let node = request.node();
    let mut rows = Vec::new();
    for (name, _) in node.site.settings().peers.iter().filter(|(_, peer)| peer.to.is_some()) {
        rows.push((name.to_string(), fate_in_words(node.outfeeds.fate_of_post(name, id)?)));
    }
    let mesh = node.mesh.get().filter(|_| !node.federation.members().is_empty());
    if let Some(mesh) = mesh.filter(|_| request.fields.contains_key("members")) {
        let answers = Handle::current().block_on(mesh.copies_at_members(&[id.key().short()]));
        let have_it =
            answers.iter().filter(|answer| answer.copies.iter().flatten().any(|copies| !copies.is_empty())).count();
        let silent = answers.iter().filter(|answer| answer.copies.is_err()).count();
        let lack_it = answers.len() - have_it - silent;
        rows.push(("Members".into(), format!("Have it: {have_it}. Lack it: {lack_it}. Did not answer: {silent}.")));
    }
    Ok(html! {
        h2 { (title) }
        @if rows.is_empty() && mesh.is_none() { p { "This node passes articles on to nobody, so only its own readers see it." } } @else {
            dl.help.delivery { @for (name, state) in rows { dt { (name) } dd { (state) } } }
            .buttons {
                a href=(request.here()) { "Check again" }
                @if mesh.is_some() { a href=(request.link_with("members", "yes")) { "Ask the federation's members" } }
            }
        }
    })
}

fn fate_in_words(fate: PostFate) -> String {
    match fate {
        PostFate::Taken => "Has taken it.".into(),
        PostFate::Refused { reason } => format!("Has refused it: {reason}"),
        PostFate::Waiting { error: None } => "Has not answered yet.".into(),
        PostFate::Waiting { error: Some(error) } => format!("Has not taken it, and the node keeps trying: {error}"),
        PostFate::Withheld => "Does not get it from this node, or its answer is too old to be remembered.".into(),
    }
}

pub(in crate::web) fn cancel(request: &Request, form: &Fields) -> Result<Response> {
    let personal = request.require_personal()?;
    let id: MessageId = parsed_in(form, "id")?;
    // After a second click the post has gone, and its page says so.
    if let Some((_, stored)) = own_post(request, &id)? {
        let head = Head::parse(&stored.bytes);
        let copied = head.fields().iter().filter(|field| field.is("From") || field.is("Newsgroups"));
        let copied: String = copied.map(|field| String::from_utf8_lossy(field.lines())).collect();
        let cancel = cancel_id(request, &id)?;
        let article = format!(
            "{copied}Subject: cancel {id}\nControl: cancel {id}\nMessage-ID: {cancel}\n\nThe author has withdrawn this article.\n"
        );
        post_once(request, &personal, &cancel, &article)?;
    }
    Ok(Redirect::to(&links::article("my/post", &id)).into_response())
}
