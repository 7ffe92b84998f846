//! An article as a visitor is shown it, in a list or in full.

use compeer_protocol::{
    AuthorId, GroupName, MessageId, Time,
    article::{Author, Decoded},
    pyramid::Period,
};
use compeer_store::{
    Heading,
    search::{Conversation, Piece, Query},
};
use maud::{Markup, Render, html};
use serde::Serialize;

use super::{
    links, prose,
    visit::{Result, Visit},
};
use crate::service::text::counted;

const MAX_GROUPS_NAMED: usize = 6;
const MAX_ATTACHMENTS: usize = 200;

/// RFC 3339 in JSON.
#[derive(Clone, Copy)]
pub(super) struct Date(pub(super) Time);

impl Serialize for Date {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.0.to_rfc3339().serialize(serializer)
    }
}

impl Render for Date {
    fn render(&self) -> Markup {
        // As in `Mon, 05 Apr 1993 …`.
        let header = self.0.to_header();
        let day = header.get(5..16).unwrap_or_default().trim_start_matches('0');
        html! { time datetime=(self.0.to_rfc3339()) title=(self.0) { (day) } }
    }
}

#[derive(Serialize)]
pub(super) struct Writer {
    pub(super) id: AuthorId,
    /// The address, if they give no name.
    pub(super) name: String,
    pub(super) address: String,
}

impl Writer {
    pub(super) fn of(visit: &Visit, heading: &Heading) -> Self {
        let Author { name, address } = heading.author();
        let name = [&name, &address, "(no name)"].into_iter().find(|name| !name.is_empty()).unwrap_or_default();
        Self { id: heading.author_id, name: visit.shown(name), address: visit.shown(&address) }
    }
}

impl Render for Writer {
    fn render(&self) -> Markup {
        html! { a.author href=(links::author(self.id)) { bdi { (self.name) } } }
    }
}

#[derive(Serialize)]
pub(super) struct Entry {
    pub(super) message_id: MessageId,
    pub(super) subject: String,
    pub(super) from: String,
    pub(super) author: Writer,
    pub(super) date: Option<Date>,
    pub(super) groups: Vec<GroupName>,
}

impl Entry {
    pub(super) fn of(visit: &Visit, heading: &Heading) -> Self {
        Self {
            message_id: heading.id.clone(),
            subject: visit.shown(if heading.subject.trim().is_empty() { "(no subject)" } else { &heading.subject }),
            from: visit.shown(&heading.from),
            author: Writer::of(visit, heading),
            date: heading.time.map(Date),
            groups: heading.groups.clone(),
        }
    }

    /// Who, and when.
    pub(super) fn byline(&self) -> Markup {
        html! { (self.author) @if let Some(date) = self.date { " · " (date) } }
    }

    pub(super) fn group_links(&self) -> Markup {
        html! {
            @for (index, group) in self.groups.iter().take(MAX_GROUPS_NAMED).enumerate() {
                @if index > 0 { ", " }
                a href=(links::group(group.as_str(), Period::ALL)) { (group) }
            }
            @if self.groups.len() > MAX_GROUPS_NAMED { " and " (self.groups.len() - MAX_GROUPS_NAMED) " more" }
        }
    }
}

/// An article that a query has found.
#[derive(Serialize)]
pub(super) struct Hit {
    #[serde(flatten)]
    entry: Entry,
    snippet: Vec<Piece>,
}

impl Hit {
    pub(super) fn all(visit: &Visit, query: &Query, headings: &[Heading]) -> Result<Vec<Self>> {
        let hit = |heading| {
            Ok(Self { entry: Entry::of(visit, heading), snippet: query.snippet(&Full::of(visit, heading)?.text) })
        };
        headings.iter().map(hit).collect()
    }
}

impl Render for Hit {
    fn render(&self) -> Markup {
        html! { li {
            a.title href=(links::in_thread(&self.entry.message_id)) { bdi { (self.entry.subject) } }
            p.meta { (self.entry.byline()) " · " (self.entry.group_links()) }
            p.snippet { @for piece in &self.snippet { @if piece.is_match { mark { (piece.text) } } @else { (piece.text) } } }
        } }
    }
}

/// A thread in a list, by its earliest article there.
#[derive(Serialize)]
pub(super) struct Topic {
    #[serde(flatten)]
    first: Entry,
    articles: u64,
    latest: Date,
}

impl Topic {
    pub(super) fn of(visit: &Visit, thread: &Conversation) -> Self {
        Self { first: Entry::of(visit, &thread.first), articles: thread.articles, latest: Date(thread.latest) }
    }
}

impl Render for Topic {
    fn render(&self) -> Markup {
        html! { li {
            a.title href=(links::article("thread", &self.first.message_id)) { bdi { (self.first.subject) } }
            p.meta {
                (self.first.byline())
                @if self.articles > 1 { " · " b { (counted(self.articles, "article")) } }
                @if self.first.date.is_some_and(|date| date.0.day() != self.latest.0.day()) { " until " (self.latest) }
            }
        } }
    }
}

#[derive(Serialize)]
pub(super) struct Full {
    #[serde(flatten)]
    pub(super) entry: Entry,
    pub(super) text: String,
    attachments: Vec<Attached>,
}

#[derive(Serialize)]
struct Attached {
    name: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    bytes: usize,
    url: String,
}

impl Full {
    pub(super) fn of(visit: &Visit, heading: &Heading) -> Result<Self> {
        let bytes = match visit.view()?.read(heading.handle) {
            Err(compeer_store::Error::Damaged(_)) => {
                b"Subject: damaged\n\n[This copy is damaged, and awaits repair.]".to_vec()
            }
            stored => stored?.bytes,
        };
        Ok(Self::from_decoded(visit, heading, &Decoded::of(&bytes)))
    }

    pub(super) fn from_decoded(visit: &Visit, heading: &Heading, decoded: &Decoded<'_>) -> Self {
        let attachments = decoded.attachments().zip(1..=MAX_ATTACHMENTS).map(|(part, number)| Attached {
            name: part.name.map(|name| visit.shown(name)),
            kind: part.kind,
            bytes: part.bytes.len(),
            url: format!("{}?number={number}", links::article("part", &heading.id)),
        });
        Self {
            entry: Entry::of(visit, heading),
            text: visit.shown(&decoded.text().replace("\r\n", "\n")),
            attachments: attachments.collect(),
        }
    }

    /// Its text up to about `max_bytes`, and its attachments.
    pub(super) fn body(&self, max_bytes: usize) -> Markup {
        html! {
            .text { (prose::render(&self.text[..self.text.floor_char_boundary(max_bytes)])) }
            @if self.text.len() > max_bytes {
                p.notice { "It goes on: see " a href=(links::article("raw", &self.entry.message_id)) { "the original" } "." }
            }
            @if !self.attachments.is_empty() {
                ul.attachments { @for part in &self.attachments { li {
                    a href=(part.url) { bdi { (part.name.as_deref().unwrap_or("Attachment")) } }
                    " " span.meta { (part.kind) ", " (bytesize::ByteSize(part.bytes as u64)) }
                } } }
            }
        }
    }
}
