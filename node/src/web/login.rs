//! Logging in and out.

use std::time::Duration;

use axum::{
    Form,
    http::StatusCode,
    response::{IntoResponse, Redirect, Response},
};
use data_encoding::HEXLOWER;
use maud::{Markup, html};

use super::{
    layout::Document,
    links,
    sessions::LIFETIME,
    visit::{Failure, Fields, Result, Visit},
};
use crate::service::listener::login::Login;

const NEEDS_TLS: &str = "A login needs HTTPS, so that nobody on the way can read the password.";

/// Afterwards it leads back to where the visitor was.
pub(super) fn fields(visit: &Visit) -> Markup {
    let back = match &*visit.path {
        "/login" => visit.fields.get("back").cloned().unwrap_or_default(),
        "/logout" | "/operator/verdict" => String::new(),
        _ => visit.link_with("page", ""),
    };
    html! {
        @if !visit.visitor.may_log_in { p { (NEEDS_TLS) } } @else {
            form.login method="post" action=(links::with_fields("/login", [("back", &*back)])) {
                label { "Name" input name="name" autocomplete="username" autocapitalize="none" required; }
                label { "Password" input name="password" type="password" autocomplete="current-password" required; }
                button { "Log in" }
            }
        }
    }
}

pub(super) fn form(visit: &Visit) -> Result<Response> {
    Ok(Document::new("Log in", html! { h1 { "Log in" } (fields(visit)) }).respond(visit))
}

pub(super) async fn log_in(visit: Visit, Form(mut fields): Form<Fields>) -> Response {
    let [name, password] = ["name", "password"].map(|field| fields.remove(field).unwrap_or_default());
    let login = async {
        visit.check_origin()?;
        visit.visitor.may_log_in.then_some(()).ok_or_else(|| Failure::new(StatusCode::FORBIDDEN, NEEDS_TLS))?;
        let login = visit.connection.caller.check(Login { name, password: password.into() }).await;
        login.ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, "The name or password is wrong."))
    };
    let login = login.await;
    let begin = |visit: &Visit| {
        let (sessions, secret) = (&visit.connection.web.sessions, HEXLOWER.encode(&rand::random::<[u8; 32]>()));
        sessions.begin(sessions.id_of(&secret), login?);
        let back = links::local(visit.fields.get("back").map_or("/", String::as_str));
        Ok(([visit.set_cookie("session", &secret, LIFETIME)], Redirect::to(back)).into_response())
    };
    visit.answer(begin).await
}

pub(super) fn log_out(visit: &Visit, _: &Fields) -> Result<Response> {
    visit.visitor.account.iter().for_each(|&(_, session)| visit.connection.web.sessions.end(session));
    Ok(([visit.set_cookie("session", "", Duration::ZERO)], Redirect::to("/")).into_response())
}
