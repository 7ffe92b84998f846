//! Takes the form of a post. Whatever goes wrong, the poster gets the form back with their text.

use std::{fmt::Display, time::Duration};

use axum::{
    Form,
    extract::rejection::FormRejection,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use compeer_peering::{PostError, Poster, now};
use compeer_protocol::{
    MessageId,
    article::{Head, valid_groups},
};
use compeer_store::Fate;

use super::{
    draft::Draft,
    form::{self, MAY_NOT_POST, Remark},
};
use crate::{
    service::{
        operations::post::await_upstream,
        reading::{flags::Flag, personal_view::PersonalView},
    },
    web::{
        failure::{Failure, Result},
        links, login,
        request::{Fields, Request, value_in},
        respond::respond,
    },
};

pub(in crate::web) const MAX_FORM_BYTES: usize = 512 << 10;
/// The page after a post can tell a provider's answer that comes within this time.
const WAIT_FOR_UPSTREAM: Duration = Duration::from_secs(1);

pub(in crate::web) async fn submit(
    mut request: Request,
    form: std::result::Result<Form<Fields>, FormRejection>,
) -> Response {
    let form = match form {
        Ok(Form(form)) => form,
        Err(rejection) => return respond(&request, |_| Err(unreadable(&rejection))).await,
    };
    let mut cookie = None;
    let permission = if request.visitor.account.is_some() {
        request
            .check_form(&form)
            .map_err(|_| Failure::new(StatusCode::FORBIDDEN, "That form was from an earlier login: send it again."))
    } else if form.contains_key("password") {
        match login::begin_session(&request, &form).await {
            Ok(secret) => {
                request.enter_session(&secret).await;
                cookie = Some(login::session_cookie(&request, &secret));
                Ok(())
            }
            Err(failure) => Err(failure),
        }
    } else {
        Err(Failure::new(StatusCode::UNAUTHORIZED, "Your login has ended: give your password, and send it again."))
    };
    let answer = |request: &Request| {
        request.check_origin()?;
        let mut draft = Draft::of(&form);
        draft.mend_capitals(|name| request.view().is_ok_and(|view| view.group(name).is_some()));
        let outcome = permission.and_then(|()| preview_or_post(request, &draft, value_in(&form, "do") == "post"));
        Ok(outcome.unwrap_or_else(|Failure { status, message, .. }| {
            let remark = Remark::Refusal(&format!("Nothing was posted just now. {message}"));
            (status, form::page(request, &draft, &remark, value_in(&form, "name")).respond(request)).into_response()
        }))
    };
    (cookie, respond(&request, answer).await).into_response()
}

fn unreadable(rejection: &FormRejection) -> Failure {
    if rejection.status() != StatusCode::PAYLOAD_TOO_LARGE {
        return Failure::bad_request(rejection.body_text());
    }
    let limit = MAX_FORM_BYTES >> 10;
    let text = format!("Nothing was posted, since the form is over {limit} KiB. Go back, and shorten the text.");
    Failure::new(rejection.status(), text)
}

fn refusal(reason: impl Display) -> Failure {
    Failure::new(StatusCode::UNPROCESSABLE_ENTITY, format!("It cannot go out, since {reason}."))
}

fn preview_or_post(request: &Request, draft: &Draft, is_final: bool) -> Result<Response> {
    let personal = request.require_personal()?;
    let id = draft.id(personal.account.name(), &request.node().site.settings().name);
    let article = draft.article(&id, &ancestors(&personal, draft)?).map_err(refusal)?;
    if !is_final {
        return Ok(form::page(request, draft, &Remark::Preview, "").respond(request));
    }
    let is_new = post_once(request, &personal, &id, &article)?;
    if is_new && let Err(failure) = note_posted(&personal, draft, &id) {
        tracing::warn!("{id} is posted, but is not on its account's list: {}", failure.message);
    }
    let groups = Head::parse(article.as_bytes()).get("Newsgroups").and_then(|names| valid_groups(names).ok());
    await_upstream(request.node(), &id, &groups.unwrap_or_default(), WAIT_FOR_UPSTREAM);
    Ok(Redirect::to(&links::article("my/post", &id)).into_response())
}

/// The ids that the draft's parent refers to. A parent that has gone meanwhile has none.
fn ancestors(personal: &PersonalView, draft: &Draft) -> Result<Vec<MessageId>> {
    let Ok(parent) = draft.parent.parse::<MessageId>() else { return Ok(Vec::new()) };
    let ids =
        personal.view.row(parent.key().short(), |row| row.overview().references().flat_map(str::parse).collect())?;
    Ok(ids.unwrap_or_default())
}

/// Posts an article unless its id is taken, and gives whether it did so.
pub(super) fn post_once(request: &Request, personal: &PersonalView, id: &MessageId, article: &str) -> Result<bool> {
    if !request.visitor.may_post {
        return Err(Failure::new(StatusCode::FORBIDDEN, format!("{MAY_NOT_POST}.")));
    }
    let node = request.node();
    let _posting = request.connection.shared.posting.lock();
    if node.store().fate(id.key().short())? != Fate::Unknown {
        return Ok(false);
    }
    match node.site.post(article.into(), Poster::Account(personal.account.name()), node.federation.identity()) {
        Ok(_) => Ok(true),
        Err(PostError::Intake(error)) => {
            tracing::error!("cannot store a post: {error}");
            Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, "The node cannot store it just now. Try again later."))
        }
        Err(error) => Err(refusal(error)),
    }
}

fn note_posted(personal: &PersonalView, draft: &Draft, id: &MessageId) -> Result<()> {
    personal.account.note_post(id, now(), &draft.author, &draft.address)?;
    personal.set_flag(Flag::Seen, [id.key().short()], true)?;
    Ok(personal.set_flag(Flag::Answered, draft.parent.parse().map(|parent: MessageId| parent.key().short()), true)?)
}
