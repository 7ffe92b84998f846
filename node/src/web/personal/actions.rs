//! Carries out an account's forms. Each names the state that is wanted, so a second click changes nothing more.

use axum::{
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use compeer_protocol::{ArticleNumber, AuthorId, GroupName, MessageId};

use crate::{
    service::reading::{
        fetches::MAX_FETCHED_PER_ACCOUNT,
        flags::Flag,
        lists::{FOLLOWED_GROUPS, FOLLOWED_THREADS, HIDDEN_AUTHORS, HIDDEN_THREADS, List},
        personal_view::{PersonalView, names_of_thread},
    },
    web::{
        failure::{Failure, Result},
        request::{Fields, Request, parsed_in, value_in},
    },
};

fn go_back(request: &Request) -> Result<Response> {
    Ok(Redirect::to(&request.here()).into_response())
}

fn unknown_verb() -> Failure {
    Failure::bad_request("do: this form cannot do that")
}

pub(in crate::web) fn on_group(request: &Request, form: &Fields) -> Result<Response> {
    let personal = request.require_personal()?;
    let name: GroupName = parsed_in(form, "group")?;
    match value_in(form, "do") {
        "follow" => follow_group(request, &personal, name)?,
        "unfollow" => FOLLOWED_GROUPS.remove(&personal.account, &name)?,
        "catch-up" => {
            let group = personal.view.group(name.as_str()).ok_or_else(|| Failure::not_found("group"))?;
            personal.catch_up(&group, ArticleNumber(parsed_in(form, "last")?))?;
        }
        _ => return Err(unknown_verb()),
    }
    go_back(request)
}

fn follow_group(request: &Request, personal: &PersonalView, typed: GroupName) -> Result<()> {
    let node = request.node();
    let is_here = |name: &GroupName| personal.view.group(name.as_str()).is_some();
    // Phones put a capital at the start, and nearly no group's name has one.
    let name = if is_here(&typed) { typed } else { typed.as_str().to_ascii_lowercase().parse()? };
    let refusal = |status, text| Err(Failure::new(status, text).with_link("See all groups", "/groups".into()));
    if !is_here(&name) && !personal.follows(&name)? {
        if !personal.view.scope().has_group(&name) || !node.would_fetch(&name) {
            return refusal(
                StatusCode::NOT_FOUND,
                format!("This node has no group {name}, and is not set up to fetch it."),
            );
        }
        if node.fetched_for(&personal.account)?.len() >= MAX_FETCHED_PER_ACCOUNT {
            let text = format!(
                "The node fetches up to {MAX_FETCHED_PER_ACCOUNT} groups for one account. Stop following one first."
            );
            return refusal(StatusCode::TOO_MANY_REQUESTS, text);
        }
    }
    Ok(node.follow(&personal.account, &name)?)
}

pub(in crate::web) fn on_thread(request: &Request, form: &Fields) -> Result<Response> {
    let personal = request.require_personal()?;
    let id: MessageId = parsed_in(form, "id")?;
    let threads = personal.view.threads()?;
    let thread = threads.id_of(id.key().short())?;
    let names_in = |list: &List<MessageId>| Result::Ok(names_of_thread(list.of(&personal.account)?, &threads, thread)?);
    let add_to = |list: &List<MessageId>| {
        personal.view.find(id.key().short())?.ok_or_else(|| Failure::not_found("article"))?;
        if names_in(list)?.is_empty() {
            list.add(&personal.account, &id)?;
        }
        Result::Ok(())
    };
    let remove_from = |list: &List<MessageId>| {
        for name in names_in(list)? {
            list.remove(&personal.account, &name)?;
        }
        Result::Ok(())
    };
    match value_in(form, "do") {
        "follow" => add_to(&FOLLOWED_THREADS)?,
        "unfollow" => remove_from(&FOLLOWED_THREADS)?,
        "hide" => add_to(&HIDDEN_THREADS)?,
        "unhide" => remove_from(&HIDDEN_THREADS)?,
        "read" => {
            let last = personal.view.find(parsed_in::<MessageId>(form, "last")?.key().short())?;
            let last = last.ok_or_else(|| Failure::not_found("article"))?.handle;
            let shown = request.view()?.thread(id.key().short())?.into_iter().filter(|article| article.handle <= last);
            personal.set_flag(Flag::Seen, shown.map(|article| article.id.key().short()), true)?;
        }
        _ => return Err(unknown_verb()),
    }
    go_back(request)
}

pub(in crate::web) fn on_article(request: &Request, form: &Fields) -> Result<Response> {
    let personal = request.require_personal()?;
    let key = parsed_in::<MessageId>(form, "id")?.key().short();
    let (flag, is_set) = match value_in(form, "do") {
        "star" => (Flag::Flagged, true),
        "unstar" => (Flag::Flagged, false),
        "unread" => (Flag::Seen, false),
        _ => return Err(unknown_verb()),
    };
    // Flags are kept by an article's numbers in its groups.
    if personal.places(key)?.is_empty() {
        return Err(Failure::not_found("article in a listed group"));
    }
    personal.set_flag(flag, [key], is_set)?;
    go_back(request)
}

pub(in crate::web) fn on_author(request: &Request, form: &Fields) -> Result<Response> {
    let personal = request.require_personal()?;
    let author: AuthorId = parsed_in(form, "author")?;
    match value_in(form, "do") {
        "hide" => HIDDEN_AUTHORS.add(&personal.account, &author)?,
        "unhide" => HIDDEN_AUTHORS.remove(&personal.account, &author)?,
        _ => return Err(unknown_verb()),
    }
    go_back(request)
}
