//! Runs the function that makes a page, and turns its failure into an error page.

use std::time::Duration;

use axum::{
    http::{StatusCode, header},
    response::{AppendHeaders, IntoResponse, Response},
};
use compeer_protocol::Edition;
use maud::html;
use serde_json::json;
use tokio::task::block_in_place;

use super::{
    components::{
        forms::{login_form, search_help},
        layout::Document,
    },
    failure::{Failure, Result},
    request::Request,
};

const EDITION_COOKIE_AGE: Duration = Duration::from_secs(365 * 86_400);

/// Waits until few other pages are being made, and then answers with what `make` returns. `make` may block.
pub(super) async fn respond(request: &Request, make: impl FnOnce(&Request) -> Result<Response>) -> Response {
    let _permit = request.connection.shared.page_permits.acquire().await;
    make_response(request, make).unwrap_or_else(|failure| error_response(request, failure))
}

fn make_response(request: &Request, make: impl FnOnce(&Request) -> Result<Response>) -> Result<Response> {
    let chosen_edition = request.field::<Edition>("edition")?;
    if request.visitor.is_password_refused {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "The name or password is wrong, or came without TLS."));
    }
    let cookie =
        chosen_edition.map(|edition| request.cookie_header("edition", &edition.to_string(), EDITION_COOKIE_AGE));
    let response = block_in_place(|| make(request))?;
    Ok((AppendHeaders(cookie), response).into_response())
}

fn error_response(request: &Request, Failure { status, message }: Failure) -> Response {
    let is_api = request.path.starts_with("/api/");
    let is_for_program = is_api || request.path.starts_with("/atom");
    // Only programs are asked for a password by a header, since a browser would show a login dialogue of its own.
    let challenge = if status == StatusCode::UNAUTHORIZED && is_for_program {
        Some((header::WWW_AUTHENTICATE, "Basic realm=\"Compeer\""))
    } else {
        None
    };
    let body = if is_api {
        axum::Json(json!({ "error": message })).into_response()
    } else {
        error_page(request, status, &message).respond(request)
    };
    (status, AppendHeaders(challenge), body).into_response()
}

fn error_page(request: &Request, status: StatusCode, message: &str) -> Document {
    let title = match status {
        StatusCode::UNAUTHORIZED => "Log in",
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let main = html! {
        h1 { (title) }
        p.notice role="alert" { (message) }
        @if status == StatusCode::UNAUTHORIZED { (login_form(request)) }
        @if request.path == "/search" { (search_help()) }
    };
    Document::new(title, main)
}
