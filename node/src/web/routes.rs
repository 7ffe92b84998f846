//! Every address that the web reader answers.

use axum::{
    Form, Router,
    extract::DefaultBodyLimit,
    http::{HeaderValue, StatusCode},
    middleware::map_response,
    response::{IntoResponse, Redirect, Response},
    routing::{MethodRouter, get},
};

use super::{
    atom, compose, downloads, edition_switch,
    failure::{Failure, Result},
    headers::with_content_type,
    links, login, monitoring, operator,
    pages::{
        Page, article::ArticlePage, author::AuthorPage, group::GroupPage, hierarchy::HierarchyPage, search::SearchPage,
        summary::SummaryPage, thread::ThreadPage, why::WhyPage,
    },
    personal,
    request::{Fields, Request, value_in},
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
const ROBOTS: &str = "User-agent: *\nDisallow: /api/\nDisallow: /edition/\nDisallow: /login\nDisallow: /mbox/\nDisallow: /my/\n\
                      Disallow: /operator\nDisallow: /part/\nDisallow: /post\nDisallow: /raw/\nDisallow: /search\n\
                      Disallow: /summary\nDisallow: /why/\nDisallow: /*edition=\n";

pub(super) fn router() -> Router {
    Router::new()
        .route("/", reading(front_page))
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
        .route("/logout", reading(back_to_form).post(login::log_out))
        .route("/edition/{name}", reading(edition_switch::choose))
        .route("/my/unread", reading(personal::lists::unread))
        .route("/my/stars", reading(personal::lists::stars))
        .route("/my/hidden", reading(personal::lists::hidden))
        .route("/my/group", changing(personal::actions::on_group))
        .route("/my/thread", changing(personal::actions::on_thread))
        .route("/my/article", changing(personal::actions::on_article))
        .route("/my/author", changing(personal::actions::on_author))
        .route("/my/posts", reading(compose::own_posts::list))
        .route("/my/post/{*id}", reading(compose::own_posts::delivery))
        .route("/my/cancel", changing(compose::own_posts::cancel))
        .route(
            "/post",
            reading(compose::form::begin)
                .post(compose::sending::submit)
                .layer(DefaultBodyLimit::max(compose::sending::MAX_FORM_BYTES)),
        )
        .route("/operator", reading(operator::overview))
        .route("/operator/coverage", reading(operator::coverage::coverage))
        .route("/operator/purgatory", reading(operator::purgatory::page))
        .route("/operator/verdicts", reading(operator::verdicts::list))
        .route("/operator/verdict", changing(operator::verdicts::give))
        .route("/operator/outcome", reading(operator::verdicts::outcome))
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
    let page = P::load(request)?;
    request.check_page(page.pages())?;
    let response = page.render(request).respond(request);
    if request.is_for_showing() {
        page.note_shown(request);
    }
    Ok(response)
}

fn front_page(request: &Request) -> Result<Response> {
    match request.personal() {
        Some(personal) if personal::news::follows_anything(&personal)? => personal::news::page(request, &personal),
        _ => html::<HierarchyPage>(request),
    }
}

/// Answers a `GET` of an address that only takes forms, such as a browser sends when it restores a tab.
fn back_to_form(request: &Request) -> Result<Response> {
    Ok(Redirect::to(links::local(value_in(&request.fields, "back"))).into_response())
}

/// Routes `GET` to a function that changes nothing but what the visitor has seen.
fn reading(make: MakePage) -> MethodRouter {
    get(async move |request: Request| streaming::respond_in_pieces(request, make).await)
}

/// Routes `POST` to a function that changes something. The form must come from a page of the visitor's session.
fn changing(change: fn(&Request, &Fields) -> Result<Response>) -> MethodRouter {
    reading(back_to_form).post(async move |request: Request, Form(fields): Form<Fields>| {
        let check_and_change = |request: &Request| {
            request.check_form(&fields)?;
            change(request, &fields)
        };
        respond(&request, check_and_change).await
    })
}

async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
