//! One request, and its ways to fail.

use std::{collections::BTreeMap, fmt::Display, ops::Range, str::FromStr, sync::Arc, time::Duration};

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{AppendHeaders, IntoResponse, Response},
};
use compeer_protocol::{Edition, MessageId, Scope};
use compeer_store::{Group, Heading, View};
use maud::html;
use serde_json::json;
use tokio::task::block_in_place;

use super::{
    Connection,
    layout::Document,
    links, mask,
    visitor::{Visitor, cookie, cookie_name, header, is_own_host},
};
use crate::service::node::Node;

/// How far a list may be paged.
const MAX_PLACE: usize = 100_000;
const REMEMBER_EDITION: Duration = Duration::from_secs(365 * 86_400);

pub(super) type Result<T> = std::result::Result<T, Failure>;
/// Of a query string or a form.
pub(super) type Fields = BTreeMap<String, String>;

pub(super) struct Failure {
    status: StatusCode,
    message: String,
}

impl Failure {
    pub(super) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(super) fn bad(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// The same for what is withheld as for what never came.
    pub(super) fn absent(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("This edition has no such {what}."))
    }
}

/// The cause may name files, so only the log has it.
impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        tracing::warn!("a page failed: {:#}", error.into());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "The node could not make this page. Its log says why.")
    }
}

pub(super) fn typed(kind: &'static str, body: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, kind)], body).into_response()
}

pub(super) struct Visit {
    pub(super) connection: Arc<Connection>,
    pub(super) visitor: Visitor,
    /// In the edition that they have chosen.
    view: Option<View>,
    pub(super) headers: HeaderMap,
    pub(super) path: String,
    /// The decoded name or id in the path.
    pub(super) tail: String,
    pub(super) fields: Fields,
}

impl<S: Send + Sync> FromRequestParts<S> for Visit {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(parts: &mut Parts, state: &S) -> std::result::Result<Self, Self::Rejection> {
        let connection: Arc<Connection> = parts.extensions.remove().expect("every connection adds itself");
        let (node, headers) = (connection.caller.node(), parts.headers.clone());
        if !is_own_host(node, &headers) {
            let advice = "This node does not answer to that name. Its operator can add it to hosts, under [web] in compeer.toml.\n";
            return Err((StatusCode::MISDIRECTED_REQUEST, advice));
        }
        let names = RawPathParams::from_request_parts(parts, state).await.ok();
        let tail = names.iter().flatten().map(|(_, value)| value).collect();
        let fields: Fields =
            url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        let visitor = Visitor::of(&connection, &headers).await;
        let chosen = fields.get("edition").map(String::as_str).or(cookie(node, &headers, "edition"));
        let chosen = Scope::of(chosen.and_then(|name| name.parse().ok()).unwrap_or(Edition::Raw));
        let view = visitor.reads.as_ref().map(|own| node.store().view(own.intersect(&chosen)));
        Ok(Self { connection, visitor, view, headers, path: parts.uri.path().into(), tail, fields })
    }
}

impl Visit {
    pub(super) async fn answer(&self, make: impl FnOnce(&Self) -> Result<Response>) -> Response {
        let _turn = self.connection.web.making.acquire().await;
        let checked = |chosen| match self.visitor.is_refused {
            true => Err(Failure::new(StatusCode::UNAUTHORIZED, "The name or password is wrong, or came without TLS.")),
            false => Ok(chosen),
        };
        let answer = self.field::<Edition>("edition").and_then(checked).and_then(|chosen| {
            let remembered = chosen.map(|edition| self.set_cookie("edition", &edition.to_string(), REMEMBER_EDITION));
            Ok((AppendHeaders(remembered), block_in_place(|| make(self))?).into_response())
        });
        answer.unwrap_or_else(|failure| self.fail(failure))
    }

    fn fail(&self, Failure { status, message }: Failure) -> Response {
        let (is_api, needs_login) = (self.path.starts_with("/api/"), status == StatusCode::UNAUTHORIZED);
        // A browser would answer this with a dialogue of its own.
        let challenge = (needs_login && (is_api || self.path.starts_with("/atom")))
            .then_some((header::WWW_AUTHENTICATE, "Basic realm=\"Compeer\""));
        let body = if is_api {
            axum::Json(json!({ "error": message })).into_response()
        } else {
            let title = match status {
                StatusCode::UNAUTHORIZED => "Log in",
                StatusCode::NOT_FOUND => "Not found",
                _ => "That did not work",
            };
            let main = html! {
                h1 { (title) }
                p.notice role="alert" { (message) }
                @if needs_login { (super::login::fields(self)) }
                @if self.path == "/search" { (super::pages::search::search_help()) }
            };
            Document::new(title, main).respond(self)
        };
        (status, AppendHeaders(challenge), body).into_response()
    }

    pub(super) fn node(&self) -> &Node {
        self.connection.caller.node()
    }

    pub(super) fn view(&self) -> Result<&View> {
        self.view
            .as_ref()
            .ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, "This archive can be read only with a login."))
    }

    pub(super) fn field<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let value = self.fields.get(name).filter(|value| !value.is_empty());
        value.map(|value| value.parse()).transpose().map_err(|error| Failure::bad(format!("{name}: {error}")))
    }

    /// The page of a list that is asked for, from 1, and the places on it.
    pub(super) fn page(&self, size: usize) -> Result<(usize, Range<usize>)> {
        match self.field("page")?.unwrap_or(1) {
            page if (1..=MAX_PLACE / size).contains(&page) => Ok((page, (page - 1) * size..page * size)),
            _ => Err(Failure::bad(format!(
                "page: it must be from 1 to {}. Narrow the list to see more.",
                MAX_PLACE / size
            ))),
        }
    }

    /// The article that the path names.
    pub(super) fn article(&self) -> Result<Heading> {
        let view = self.view()?;
        let id = format!("<{}>", self.tail).parse::<MessageId>().or_else(|_| self.tail.parse());
        id.ok()
            .map(|id| view.heading(id.key().short()))
            .transpose()?
            .flatten()
            .ok_or_else(|| Failure::absent("article"))
    }

    pub(super) fn group(&self, name: &str) -> Result<Group> {
        self.view()?.group(name).ok_or_else(|| Failure::absent("group"))
    }

    /// Text from an article, as this visitor may see it.
    pub(super) fn shown(&self, text: &str) -> String {
        if self.visitor.sees_addresses { text.into() } else { mask::text(text) }
    }

    /// This address, with one field changed.
    pub(super) fn link_with(&self, name: &str, value: impl Display) -> String {
        let (value, kept) = (value.to_string(), |field: &str| ![name, "page", "edition"].contains(&field));
        let fields = self.fields.iter().map(|(name, value)| (&**name, &**value)).filter(|(name, _)| kept(name));
        links::with_fields(links::local(&self.path), fields.chain([(name, &*value)]))
    }

    pub(super) fn set_cookie(&self, purpose: &str, value: &str, age: Duration) -> (header::HeaderName, String) {
        let (name, secure) = (cookie_name(self.node(), purpose), if self.visitor.is_secure { "; Secure" } else { "" });
        (
            header::SET_COOKIE,
            format!("{name}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", age.as_secs()),
        )
    }

    /// Refuses what a page of another site has sent.
    pub(super) fn check_origin(&self) -> Result<()> {
        let is_own = |origin: &str| origin.split_once("://").map(|(_, host)| host) == header(&self.headers, "host");
        let is_own = match header(&self.headers, "sec-fetch-site") {
            Some(site) => site == "same-origin",
            None => header(&self.headers, "origin").is_none_or(is_own),
        };
        is_own.then_some(()).ok_or_else(|| Failure::new(StatusCode::FORBIDDEN, "That form came from another site."))
    }

    /// Refuses a form that was not on a page of this session.
    pub(super) fn check_form(&self, fields: &Fields) -> Result<()> {
        self.check_origin()?;
        let (_, session) = self
            .visitor
            .account
            .as_ref()
            .ok_or_else(|| Failure::new(StatusCode::UNAUTHORIZED, "That needs a login."))?;
        let is_own = fields.get("token").and_then(|token| token.parse().ok()) == Some(*session);
        is_own
            .then_some(())
            .ok_or_else(|| Failure::new(StatusCode::FORBIDDEN, "That form is out of date. Load its page again."))
    }
}
