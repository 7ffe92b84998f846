//! The pages that log a visitor in and out.

use std::time::Duration;

use axum::{
    Form,
    http::{HeaderName, StatusCode},
    response::{IntoResponse, Redirect, Response},
};
use data_encoding::HEXLOWER;
use maud::html;
use tokio::task::block_in_place;

use super::{
    components::{
        forms::{NEEDS_TLS, login_form},
        layout::Document,
    },
    failure::{Failure, Result},
    personal::visits,
    request::{Fields, Request, sessions::SESSION_LIFETIME, value_in},
    respond::respond,
};
use crate::service::listener::login::Login;

pub(super) fn page(request: &Request) -> Result<Response> {
    Ok(Document::new("Log in", html! { h1 { "Log in" } (login_form(request, "")) }).respond(request))
}

pub(super) async fn log_in(request: Request, Form(form): Form<Fields>) -> Response {
    // Checking a password can take seconds, so it is done before the request takes a permit to make a page.
    let secret = begin_session(&request, &form).await;
    respond(&request, |request| match secret {
        Ok(secret) => Ok((session_cookie(request, &secret), Redirect::to(&request.here())).into_response()),
        Err(Failure { status, message, .. }) => {
            let main = html! {
                h1 { "You are not logged in" }
                p.notice.trouble role="alert" { (message) }
                (login_form(request, value_in(&form, "name")))
            };
            Ok((status, Document::new("You are not logged in", main).respond(request)).into_response())
        }
    })
    .await
}

/// Checks the name and the password in a form, and gives the secret of the new session.
pub(super) async fn begin_session(request: &Request, form: &Fields) -> Result<String> {
    request.check_origin()?;
    if !request.visitor.may_log_in {
        return Err(Failure::new(StatusCode::FORBIDDEN, NEEDS_TLS));
    }
    // Phones add a space after a word that they complete.
    let name = value_in(form, "name").trim().into();
    let verified = request.connection.caller.verify(Login { name, password: value_in(form, "password").into() }).await;
    let login = verified.ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, "The name or password is wrong."))?;
    block_in_place(|| visits::end(request.node(), &login.name))?;
    let sessions = &request.connection.shared.sessions;
    let secret = HEXLOWER.encode(&rand::random::<[u8; 32]>());
    sessions.begin(sessions.id_of(&secret), login);
    Ok(secret)
}

pub(super) fn session_cookie(request: &Request, secret: &str) -> [(HeaderName, String); 1] {
    [request.cookie_header("session", secret, SESSION_LIFETIME)]
}

/// A visitor whose login has ended already is logged out too.
pub(super) async fn log_out(request: Request, Form(form): Form<Fields>) -> Response {
    respond(&request, |request| {
        request.check_origin()?;
        if let Some((_, session_id)) = request.visitor.account {
            request.check_form(&form)?;
            request.connection.shared.sessions.end(session_id);
        }
        Ok(([request.cookie_header("session", "", Duration::ZERO)], Redirect::to("/")).into_response())
    })
    .await
}
