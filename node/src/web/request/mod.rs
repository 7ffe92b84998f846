//! One HTTP request: who sent it, what it asks for, and the view of the archive that it may read.

pub(crate) mod connection;
pub(crate) mod sessions;
pub(crate) mod visitor;

use std::{
    collections::{BTreeMap, HashSet},
    fmt::Display,
    ops::Range,
    str::FromStr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
};
use compeer_protocol::{Edition, MessageId, Route, Scope, Source, pyramid::Period};
use compeer_store::{Group, Heading, OpenedGroup, Stored, View};
use connection::Connection;
use visitor::Visitor;

use super::{
    failure::{Failure, Result},
    headers::{cookie, cookie_name, header_value, is_own_host},
    links, mask,
};
use crate::service::{node::Node, reading::personal_view::PersonalView, text::counted};

/// No list can be paged beyond this many items.
const MAX_PAGED_ITEMS: usize = 100_000;

/// The names and values in a query string or a form.
pub(super) type Fields = BTreeMap<String, String>;

pub(super) struct Request {
    pub(super) connection: Arc<Connection>,
    pub(super) visitor: Visitor,
    /// The view has the edition that the visitor chose. A visitor who may not read has no view.
    view: Option<View>,
    method: Method,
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
        let view = chosen_view(node, &visitor, &headers, &fields);
        let path = parts.uri.path().into();
        Ok(Self { connection, visitor, view, method: parts.method.clone(), headers, path, path_argument, fields })
    }
}

/// The chosen edition can only narrow what the visitor may read, so choosing none is the same as choosing Raw.
fn chosen_view(node: &Node, visitor: &Visitor, headers: &HeaderMap, fields: &Fields) -> Option<View> {
    let edition_name = fields.get("edition").map(String::as_str).or(cookie(node, headers, "edition"));
    let chosen = Scope::of(edition_name.and_then(|name| name.parse().ok()).unwrap_or(Edition::Raw));
    visitor.read_scope.as_ref().map(|allowed| node.reader_view(allowed.intersect(&chosen)))
}

/// The value of a form's field. One that is absent counts as empty.
pub(super) fn value_in<'a>(form: &'a Fields, name: &str) -> &'a str {
    form.get(name).map_or("", String::as_str)
}

/// Parses a field that a form must have.
pub(super) fn parsed_in<T: FromStr<Err: Display>>(form: &Fields, name: &str) -> Result<T> {
    value_in(form, name).trim().parse().map_err(|error| Failure::bad_request(format!("{name}: {error}")))
}

impl Request {
    /// Goes on as if the request had come with the cookie of a session that has just begun.
    pub(super) async fn enter_session(&mut self, secret: &str) {
        let others = header_value(&self.headers, "cookie").unwrap_or_default();
        let cookies = format!("{}={secret}; {others}", cookie_name(self.node(), "session"));
        self.headers.insert(header::COOKIE, HeaderValue::try_from(cookies).expect("both parts are fit for a header"));
        self.visitor = Visitor::identify(&self.connection, &self.headers).await;
        self.view = chosen_view(self.node(), &self.visitor, &self.headers, &self.fields);
    }

    pub(super) fn node(&self) -> &Node {
        self.connection.caller.node()
    }

    pub(super) fn view(&self) -> Result<&View> {
        let refusal = || Failure::new(StatusCode::UNAUTHORIZED, "This archive can be read only with a login.");
        self.view.as_ref().ok_or_else(refusal)
    }

    /// The most that the visitor may read, if they have chosen a narrower edition.
    pub(super) fn wider_view(&self) -> Option<View> {
        let allowed = self.visitor.read_scope.as_ref()?;
        let is_narrowed = self.view.as_ref()?.scope().edition != allowed.edition;
        if is_narrowed { Some(self.node().reader_view(allowed.clone())) } else { None }
    }

    /// The archive with the marks of the visitor's account. A read-only node keeps none.
    pub(super) fn personal(&self) -> Option<PersonalView> {
        let (name, _) = self.visitor.account.as_ref().filter(|_| !self.node().store().is_read_only())?;
        let own_view = self.node().reader_view(self.visitor.read_scope.clone()?);
        Some(PersonalView::new(self.node().account(name), own_view, self.view.as_ref()?.scope().edition))
    }

    pub(super) fn require_personal(&self) -> Result<PersonalView> {
        self.personal().ok_or_else(|| match self.visitor.account {
            Some(_) => Failure::new(StatusCode::FORBIDDEN, "This node is read-only, and keeps nothing for accounts."),
            None => Failure::new(StatusCode::UNAUTHORIZED, "This page needs a login."),
        })
    }

    pub(super) fn has_posted(&self, article: &Stored) -> bool {
        self.visitor.account.as_ref().is_some_and(|(name, _)| article.origin.source == Source::new(Route::Post, name))
    }

    /// Whether a person is going to see the page. A browser also fetches pages in case they are wanted.
    pub(super) fn is_for_showing(&self) -> bool {
        self.method == Method::GET && !self.headers.contains_key("sec-purpose") && !self.headers.contains_key("purpose")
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

    /// Refuses a page after the last one of a list.
    pub(super) fn check_page(&self, pages: usize) -> Result<()> {
        let pages = pages.max(1);
        if self.field("page")?.is_none_or(|page: usize| page <= pages) {
            return Ok(());
        }
        let failure =
            Failure::new(StatusCode::NOT_FOUND, format!("This list has only {}.", counted(pages as u64, "page")));
        Err(failure.with_link("Go to the last page", self.link_with("page", pages)))
    }

    /// The Message-ID in the path, which may lack its angle brackets.
    pub(super) fn id_in_path(&self) -> Result<MessageId> {
        let id = format!("<{}>", self.path_argument).parse::<MessageId>().or_else(|_| self.path_argument.parse());
        id.map_err(|_| Failure::not_found("article"))
    }

    /// The article that the path names.
    pub(super) fn article(&self) -> Result<Heading> {
        self.view()?;
        self.heading_of(&self.id_in_path()?)
    }

    pub(super) fn heading_of(&self, id: &MessageId) -> Result<Heading> {
        let view = self.view()?;
        view.bring(id.key().short())?;
        if let Some(heading) = view.heading(id.key().short())? {
            return Ok(heading);
        }
        let Some(edition) = self.wider_edition_of(id)? else { return Err(Failure::not_found("article")) };
        let message = format!("This article is in {edition:?}, and you are reading {:?}.", view.scope().edition);
        Err(Failure::new(StatusCode::NOT_FOUND, message)
            .with_link(format!("Show it in {edition:?}"), self.in_edition(edition)))
    }

    /// The edition of an article that the visitor may read, but has left out by choosing a narrower one.
    pub(super) fn wider_edition_of(&self, id: &MessageId) -> Result<Option<Edition>> {
        let Some(wider) = self.wider_view() else { return Ok(None) };
        let edition = wider.find(id.key().short())?.map(|found| found.edition);
        let shown = self.view()?.scope().edition;
        Ok(edition.filter(|&edition| !shown.holds(edition)))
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
        self.masked_citing(text, b"")
    }

    /// Does the same for the text of an article with these references, which are ids even if they are not held.
    pub(super) fn masked_citing(&self, text: &str, references: &[u8]) -> String {
        if self.visitor.sees_addresses { text.into() } else { mask::text(text, &self.id_test(references)) }
    }

    /// Tells whether something that looks like an address is known to be a Message-ID.
    pub(super) fn id_test<'a>(&'a self, references: &'a [u8]) -> impl Fn(&MessageId) -> bool + 'a {
        let cited: HashSet<_> = MessageId::all_in(references).collect();
        move |id| {
            let is_held = |view: &View| view.find(id.key().short()).is_ok_and(|found| found.is_some());
            cited.contains(id.as_str()) || self.view.as_ref().is_some_and(is_held)
        }
    }

    fn link_without(&self, dropped: &[&str], added: (&str, &str)) -> String {
        let fields = self.fields.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let kept_fields = fields.filter(|(name, _)| *name != added.0 && !dropped.contains(name));
        links::with_fields(links::local(&self.path), kept_fields.chain([added]))
    }

    /// A link to this address with one field changed. It leads to the first page, unless that field is `page`.
    pub(super) fn link_with(&self, changed_name: &str, value: impl Display) -> String {
        self.link_without(&["page", "at", "keep"], (changed_name, &value.to_string()))
    }

    /// The page that the visitor is on, with one field changed. For a form, that is the page that had the form.
    pub(super) fn here_with(&self, changed_name: &str, value: &str) -> String {
        if self.method == Method::POST || self.path == "/login" {
            return links::local(value_in(&self.fields, "back")).into();
        }
        self.link_without(&["at"], (changed_name, value))
    }

    pub(super) fn here(&self) -> String {
        self.here_with("at", "")
    }

    /// A link that shows this page in another edition, without changing the visitor's choice.
    pub(super) fn in_edition(&self, edition: Edition) -> String {
        self.here_with("edition", &edition.to_string())
    }

    /// Adds this address's `edition` to a link, so that the link leads to what this page has counted.
    pub(super) fn in_same_edition(&self, link: &str) -> String {
        links::with_fields(link, [("edition", value_in(&self.fields, "edition"))])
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
            return Err(Failure::new(
                StatusCode::UNAUTHORIZED,
                "Nothing was changed, since your login has ended. Log in, and then do that again.",
            ));
        };
        let token = form.get("token").and_then(|token| token.parse().ok());
        if token != Some(*session_id) {
            let failure =
                Failure::new(StatusCode::FORBIDDEN, "Nothing was changed, since that page is from an earlier login.");
            return Err(failure.with_link("Load the page again", self.here()));
        }
        Ok(())
    }
}
