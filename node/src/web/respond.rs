//! Runs the function that makes a page, and turns its failure into an error page.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Redirect, Response},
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
    links,
    request::Request,
};

/// Waits until few other pages are being made, and then answers with what `make` returns. `make` may block.
pub(super) async fn respond(request: &Request, make: impl FnOnce(&Request) -> Result<Response>) -> Response {
    let _permit = request.connection.shared.page_permits.acquire().await;
    let mut response =
        block_in_place(|| make_response(request, make).unwrap_or_else(|failure| error_response(request, failure)));
    // Otherwise the browser's Back button would show an account's pages after the logout.
    if request.visitor.account.is_some() {
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    }
    response
}

fn make_response(request: &Request, make: impl FnOnce(&Request) -> Result<Response>) -> Result<Response> {
    request.field::<Edition>("edition")?;
    if request.visitor.is_password_refused {
        return Err(Failure::new(StatusCode::UNAUTHORIZED, "The name or password is wrong, or came without TLS."));
    }
    make(request)
}

fn error_response(request: &Request, failure: Failure) -> Response {
    let status = failure.status;
    let trimmed_path = request.path.trim_end_matches('/');
    if status == StatusCode::NOT_FOUND && trimmed_path != request.path && request.is_for_showing() {
        let fields = request.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        return Redirect::temporary(&links::with_fields(links::local(trimmed_path), fields)).into_response();
    }
    let is_api = request.path.starts_with("/api/");
    let is_for_program = is_api || request.path.starts_with("/atom");
    // Only programs are asked for a password by a header, since a browser would show a login dialogue of its own.
    let challenge = if status == StatusCode::UNAUTHORIZED && is_for_program {
        Some((header::WWW_AUTHENTICATE, "Basic realm=\"Compeer\""))
    } else {
        None
    };
    let body = if is_api {
        axum::Json(json!({ "error": failure.message })).into_response()
    } else {
        error_page(request, &failure).respond(request)
    };
    (status, AppendHeaders(challenge), body).into_response()
}

fn error_page(request: &Request, Failure { status, message, way_on }: &Failure) -> Document {
    let title = match *status {
        StatusCode::UNAUTHORIZED => "Log in",
        StatusCode::NOT_FOUND => "Not found",
        _ => "That did not work",
    };
    let main = html! {
        h1 { (title) }
        p.notice.trouble role="alert" { (message) }
        @if let Some((text, address)) = way_on { p { a href=(address) { (text) } } }
        @if *status == StatusCode::UNAUTHORIZED { (login_form(request, "")) }
        @if request.path == "/search" { (search_help()) }
    };
    Document::new(title, main)
}
