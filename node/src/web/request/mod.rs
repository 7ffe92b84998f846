//! One HTTP request: who sent it, what it asks for, and the view of the archive that it may read.

pub(crate) mod connection;
pub(crate) mod sessions;
pub(crate) mod visitor;

use std::{
    collections::BTreeMap,
    fmt::Display,
    ops::Range,
    str::FromStr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::{HeaderMap, StatusCode, header, request::Parts},
};
use compeer_protocol::{Edition, MessageId, Scope, pyramid::Period};
use compeer_store::{Group, Heading, OpenedGroup, View};
use connection::Connection;
use visitor::Visitor;

use super::{
    failure::{Failure, Result},
    headers::{cookie, cookie_name, header_value, is_own_host},
    links, mask,
};
use crate::service::node::Node;

/// No list can be paged beyond this many items.
const MAX_PAGED_ITEMS: usize = 100_000;

/// The names and values in a query string or a form.
pub(super) type Fields = BTreeMap<String, String>;

pub(super) struct Request {
    pub(super) connection: Arc<Connection>,
    pub(super) visitor: Visitor,
    /// The view has the edition that the visitor chose. A visitor who may not read has no view.
    view: Option<View>,
    pub(super) headers: HeaderMap,
    pub(super) path: String,
    /// The decoded name or id that follows the fixed part of the path.
    pub(super) path_argument: String,
    /// The fields of the query string.
    pub(super) fields: Fields,
}

impl<S: Send + Sync> FromRequestParts<S> for Request {
    type Rejection = (StatusCode, &'static str);

    async fn from_request_parts(parts: &mut Parts, state: &S) -> std::result::Result<Self, Self::Rejection> {
        let connection: Arc<Connection> = parts.extensions.remove().expect("every connection adds itself");
        let node = connection.caller.node();
        let headers = parts.headers.clone();
        if !is_own_host(node, &headers) {
            let advice = "This node does not answer to that name. Its operator can add it to hosts, under [web] in compeer.toml.\n";
            return Err((StatusCode::MISDIRECTED_REQUEST, advice));
        }
        let parameters = RawPathParams::from_request_parts(parts, state).await.ok();
        let path_argument = parameters.iter().flatten().map(|(_, value)| value).collect();
        let query = parts.uri.query().unwrap_or_default();
        let fields: Fields = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        let visitor = Visitor::identify(&connection, &headers).await;

        // The chosen edition can only narrow what the visitor may read, so choosing none is the same as choosing Raw.
        let edition_name = fields.get("edition").map(String::as_str).or(cookie(node, &headers, "edition"));
        let chosen = Scope::of(edition_name.and_then(|name| name.parse().ok()).unwrap_or(Edition::Raw));
        let view = visitor.read_scope.as_ref().map(|allowed| node.reader_view(allowed.intersect(&chosen)));
        Ok(Self { connection, visitor, view, headers, path: parts.uri.path().into(), path_argument, fields })
    }
}

impl Request {
    pub(super) fn node(&self) -> &Node {
        self.connection.caller.node()
    }

    pub(super) fn view(&self) -> Result<&View> {
        let refusal = || Failure::new(StatusCode::UNAUTHORIZED, "This archive can be read only with a login.");
        self.view.as_ref().ok_or_else(refusal)
    }

    /// Parses a field of the query string. An empty field counts as absent.
    pub(super) fn field<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        let Some(value) = self.fields.get(name).filter(|value| !value.is_empty()) else { return Ok(None) };
        value.parse().map(Some).map_err(|error| Failure::bad_request(format!("{name}: {error}")))
    }

    /// The period that the query string names, or else all time.
    pub(super) fn period(&self) -> Result<Period> {
        Ok(self.field("period")?.unwrap_or(Period::ALL))
    }

    /// The number of the requested page of a list, counted from 1, and the positions of the items on that page.
    pub(super) fn page(&self, items_per_page: usize) -> Result<(usize, Range<usize>)> {
        let page = self.field("page")?.unwrap_or(1);
        let last_page = MAX_PAGED_ITEMS / items_per_page;
        if !(1..=last_page).contains(&page) {
            return Err(Failure::bad_request(format!(
                "page: it must be from 1 to {last_page}. Narrow the list to see more."
            )));
        }
        Ok((page, (page - 1) * items_per_page..page * items_per_page))
    }

    /// The article whose Message-ID is in the path, with or without its angle brackets.
    pub(super) fn article(&self) -> Result<Heading> {
        let view = self.view()?;
        let id = format!("<{}>", self.path_argument).parse::<MessageId>().or_else(|_| self.path_argument.parse());
        let Ok(id) = id else { return Err(Failure::not_found("article")) };
        view.bring(id.key().short())?;
        view.heading(id.key().short())?.ok_or_else(|| Failure::not_found("article"))
    }

    /// Does what [`group`](Self::group) does, but also lists what other members keep of the group.
    pub(super) fn open_group(&self, name: &str) -> Result<OpenedGroup> {
        const LONGEST_INDEXING: Duration = Duration::from_secs(20);
        let view = self.view()?;
        let mut opened = view.open_group(name)?.ok_or_else(|| Failure::not_found("group"))?;
        if view.elsewhere().is_some() {
            // Lists of threads come from the search index.
            let started = Instant::now();
            if self.node().store().update_search(&|_, _| started.elapsed() < LONGEST_INDEXING).is_err() {
                opened.unreached.push("articles that this node has not indexed yet".into());
            }
        }
        Ok(opened)
    }

    pub(super) fn group(&self, name: &str) -> Result<Group> {
        self.view()?.group(name).ok_or_else(|| Failure::not_found("group"))
    }

    /// Masks the mail addresses in text from an article, unless this visitor may see them.
    pub(super) fn masked(&self, text: &str) -> String {
        if self.visitor.sees_addresses { text.into() } else { mask::text(text) }
    }

    /// A link to this address with one field changed. The link drops the fields `page` and `edition`.
    pub(super) fn link_with(&self, changed_name: &str, value: impl Display) -> String {
        let value = value.to_string();
        let fields = self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept_fields = fields.filter(|(name, _)| ![changed_name, "page", "edition"].contains(name));
        links::with_fields(links::local(&self.path), kept_fields.chain([(changed_name, value.as_str())]))
    }

    pub(super) fn link_to_first_page(&self) -> String {
        self.link_with("page", "")
    }

    /// Makes the response header that sets one of this node's cookies.
    pub(super) fn cookie_header(&self, purpose: &str, value: &str, max_age: Duration) -> (header::HeaderName, String) {
        let name = cookie_name(self.node(), purpose);
        let secure = if self.visitor.is_secure { "; Secure" } else { "" };
        let cookie = format!("{name}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", max_age.as_secs());
        (header::SET_COOKIE, cookie)
    }

    pub(super) fn require_operator(&self) -> Result<()> {
        if self.visitor.is_operator {
            return Ok(());
        }
        let status = if self.visitor.account.is_some() { StatusCode::FORBIDDEN } else { StatusCode::UNAUTHORIZED };
        let advice = "This page needs an operator's account. Make one with: compeer user add NAME --operator --edition raw --password-stdin";
        Err(Failure::new(status, advice))
    }

    /// Refuses a request that a page of another site has sent.
    pub(super) fn check_origin(&self) -> Result<()> {
        let header = |name| header_value(&self.headers, name);
        let is_from_this_site = match (header("sec-fetch-site"), header("origin")) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) == header("host"),
            (None, None) => true,
        };
        if !is_from_this_site {
            return Err(Failure::new(StatusCode::FORBIDDEN, "That form came from another site."));
        }
        Ok(())
    }

    /// Refuses a form that did not come from a page made for this visitor's session.
    pub(super) fn check_form(&self, form: &Fields) -> Result<()> {
        self.check_origin()?;
        let Some((_, session_id)) = &self.visitor.account else {
            return Err(Failure::new(StatusCode::UNAUTHORIZED, "That needs a login."));
        };
        let token = form.get("token").and_then(|token| token.parse().ok());
        if token != Some(*session_id) {
            return Err(Failure::new(StatusCode::FORBIDDEN, "That form is out of date. Load its page again."));
        }
        Ok(())
    }
}
