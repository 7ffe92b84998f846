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
    atom, files, login, monitoring, operator,
    pages::{
        Page,
        article::{Article, Why},
        author::AuthorPage,
        group::GroupPage,
        hierarchy::Hierarchy,
        search::Search,
        summary::Summary,
        thread::Thread,
    },
    streaming::{self, MakePage},
    visit::{Failure, Fields, Result, Visit, typed},
};

const MAX_FORM_BYTES: usize = 8 << 10;
/// Should text ever slip through as markup, it still cannot run, load or send anything.
const GUARDS: [(&str, &str); 4] = [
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
        .route("/", reading(html::<Hierarchy>))
        .merge(page::<Hierarchy>("/groups"))
        .merge(page::<Hierarchy>("/groups/{*name}"))
        .merge(page::<GroupPage>("/group/{*name}"))
        .merge(page::<Summary>("/summary"))
        .merge(page::<Article>("/id/{*id}"))
        .merge(page::<Thread>("/thread/{*id}"))
        .merge(page::<Why>("/why/{*id}"))
        .merge(page::<AuthorPage>("/author/{id}"))
        .merge(page::<Search>("/search"))
        .route("/raw/{*id}", reading(files::raw))
        .route("/part/{*id}", reading(files::part))
        .route("/mbox/{*id}", reading(files::mbox))
        .route("/atom", reading(atom::of_search))
        .route("/atom/{*name}", reading(atom::of_group))
        .route("/login", reading(login::form).post(login::log_in))
        .route("/logout", changing(login::log_out))
        .route("/operator", reading(operator::overview))
        .route("/operator/coverage", reading(operator::coverage::coverage))
        .route("/operator/verdict", changing(operator::purgatory::verdict))
        .route("/metrics", reading(monitoring::metrics))
        .route("/health", reading(monitoring::health))
        .route("/robots.txt", get(async || ROBOTS))
        .route("/style.css", get(async || typed("text/css; charset=utf-8", include_str!("style.css"))))
        .route("/icon.svg", get(async || typed("image/svg+xml", include_str!("icon.svg"))))
        .fallback(reading(|_| Err(Failure::new(StatusCode::NOT_FOUND, "There is no page at this address."))))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(map_response(guard))
}

/// For people at its path, and for programs under `/api/v1`.
fn page<P: Page + 'static>(path: &str) -> Router {
    let json = |visit: &Visit| Ok(typed("application/json", crate::service::text::harmless_json(&P::load(visit)?)?));
    Router::new().route(path, reading(html::<P>)).route(&format!("/api/v1{path}"), reading(json))
}

fn html<P: Page>(visit: &Visit) -> Result<Response> {
    Ok(P::load(visit)?.render(visit).respond(visit))
}

fn reading(make: MakePage) -> MethodRouter {
    get(async move |visit: Visit| streaming::answer(visit, make).await)
}

fn changing(change: fn(&Visit, &Fields) -> Result<Response>) -> MethodRouter {
    post(async move |visit: Visit, Form(fields): Form<Fields>| {
        visit.answer(|visit| visit.check_form(&fields).and_then(|()| change(visit, &fields))).await
    })
}

async fn guard(mut response: Response) -> Response {
    GUARDS.iter().for_each(|&(name, value)| _ = response.headers_mut().insert(name, HeaderValue::from_static(value)));
    response
}
