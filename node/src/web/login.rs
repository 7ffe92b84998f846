//! The pages that log a visitor in and out.

use std::time::Duration;

use axum::{
    Form,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use data_encoding::HEXLOWER;
use maud::html;

use super::{
    components::{
        forms::{NEEDS_TLS, login_form},
        layout::Document,
    },
    failure::{Failure, Result},
    links,
    request::{Fields, Request, sessions::SESSION_LIFETIME},
    respond::respond,
};
use crate::service::listener::login::{Login, VerifiedLogin};

pub(super) fn page(request: &Request) -> Result<Response> {
    Ok(Document::new("Log in", html! { h1 { "Log in" } (login_form(request)) }).respond(request))
}

pub(super) async fn log_in(request: Request, Form(form): Form<Fields>) -> Response {
    // Checking a password can take seconds, so it is done before the request takes a permit to make a page.
    let verified = verify(&request, form).await;
    respond(&request, |request| Ok(begin_session(request, verified?))).await
}

async fn verify(request: &Request, mut form: Fields) -> Result<VerifiedLogin> {
    request.check_origin()?;
    if !request.visitor.may_log_in {
        return Err(Failure::new(StatusCode::FORBIDDEN, NEEDS_TLS));
    }
    let name = form.remove("name").unwrap_or_default();
    let password = form.remove("password").unwrap_or_default().into();
    let verified = request.connection.caller.verify(Login { name, password }).await;
    verified.ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, "The name or password is wrong."))
}

/// Gives the visitor a session cookie, and sends them back to where they were.
fn begin_session(request: &Request, login: VerifiedLogin) -> Response {
    let sessions = &request.connection.shared.sessions;
    let secret = HEXLOWER.encode(&rand::random::<[u8; 32]>());
    sessions.begin(sessions.id_of(&secret), login);
    let back = links::local(request.fields.get("back").map_or("/", String::as_str));
    ([request.cookie_header("session", &secret, SESSION_LIFETIME)], Redirect::to(back)).into_response()
}

pub(super) fn log_out(request: &Request, _: &Fields) -> Result<Response> {
    if let Some((_, session_id)) = request.visitor.account {
        request.connection.shared.sessions.end(session_id);
    }
    Ok(([request.cookie_header("session", "", Duration::ZERO)], Redirect::to("/")).into_response())
}
