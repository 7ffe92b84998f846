//! Every address that the web reader answers.

use axum::{
    Form, Router,
    extract::DefaultBodyLimit,
    http::{HeaderValue, StatusCode},
    middleware::map_response,
    response::Response,
    routing::{MethodRouter, get, post},
};

use super::{
    atom, downloads,
    failure::{Failure, Result},
    headers::with_content_type,
    login, monitoring, operator,
    pages::{
        Page, article::ArticlePage, author::AuthorPage, group::GroupPage, hierarchy::HierarchyPage, search::SearchPage,
        summary::SummaryPage, thread::ThreadPage, why::WhyPage,
    },
    request::{Fields, Request},
    respond::respond,
    streaming::{self, MakePage},
};

const MAX_FORM_BYTES: usize = 8 << 10;
/// Every response gets these headers. If an article's text ever slips through as markup, it still cannot run, load or
/// send anything.
const SECURITY_HEADERS: [(&str, &str); 4] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "private, no-cache"),
];
const ROBOTS: &str = "User-agent: *\nDisallow: /api/\nDisallow: /login\nDisallow: /mbox/\nDisallow: /operator\nDisallow: /part/\n\
                      Disallow: /raw/\nDisallow: /search\nDisallow: /summary\nDisallow: /why/\nDisallow: /*edition=\n";

pub(super) fn router() -> Router {
    Router::new()
        .route("/", reading(html::<HierarchyPage>))
        .merge(page::<HierarchyPage>("/groups"))
        .merge(page::<HierarchyPage>("/groups/{*name}"))
        .merge(page::<GroupPage>("/group/{*name}"))
        .merge(page::<SummaryPage>("/summary"))
        .merge(page::<ArticlePage>("/id/{*id}"))
        .merge(page::<ThreadPage>("/thread/{*id}"))
        .merge(page::<WhyPage>("/why/{*id}"))
        .merge(page::<AuthorPage>("/author/{id}"))
        .merge(page::<SearchPage>("/search"))
        .route("/raw/{*id}", reading(downloads::raw))
        .route("/part/{*id}", reading(downloads::part))
        .route("/mbox/{*id}", reading(downloads::mbox))
        .route("/atom", reading(atom::of_search))
        .route("/atom/{*name}", reading(atom::of_group))
        .route("/login", reading(login::page).post(login::log_in))
        .route("/logout", changing(login::log_out))
        .route("/operator", reading(operator::overview))
        .route("/operator/coverage", reading(operator::coverage::coverage))
        .route("/operator/verdict", changing(operator::purgatory::verdict))
        .route("/operator/variants", reading(operator::variants::variants))
        .route("/operator/prefer", changing(operator::variants::prefer))
        .route("/metrics", reading(monitoring::metrics))
        .route("/health", reading(monitoring::health))
        .route("/robots.txt", get(async || ROBOTS))
        .route("/style.css", get(async || with_content_type("text/css; charset=utf-8", include_str!("style.css"))))
        .route("/icon.svg", get(async || with_content_type("image/svg+xml", include_str!("icon.svg"))))
        .fallback(reading(|_| Err(Failure::new(StatusCode::NOT_FOUND, "There is no page at this address."))))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(map_response(add_security_headers))
}

/// Routes a page twice: as HTML at `path`, and as JSON at the same path under `/api/v1`.
fn page<P: Page + 'static>(path: &str) -> Router {
    let json = |request: &Request| {
        Ok(with_content_type("application/json", crate::service::text::harmless_json(&P::load(request)?)?))
    };
    Router::new().route(path, reading(html::<P>)).route(&format!("/api/v1{path}"), reading(json))
}

fn html<P: Page>(request: &Request) -> Result<Response> {
    Ok(P::load(request)?.render(request).respond(request))
}

/// Routes `GET` to a function that changes nothing.
fn reading(make: MakePage) -> MethodRouter {
    get(async move |request: Request| streaming::respond_in_pieces(request, make).await)
}

/// Routes `POST` to a function that changes something. The form must come from a page of the visitor's session.
fn changing(change: fn(&Request, &Fields) -> Result<Response>) -> MethodRouter {
    post(async move |request: Request, Form(fields): Form<Fields>| {
        let check_and_change = |request: &Request| {
            request.check_form(&fields)?;
            change(request, &fields)
        };
        respond(&request, check_and_change).await
    })
}

async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
