//! An article as a visitor sees it, in a list or in full. Each type here is both rendered as HTML and given as JSON.

use compeer_protocol::{
    AuthorId, GroupName, MessageId, Time,
    article::{Author, Decoded, split_off_files},
    pyramid::Period,
};
use compeer_store::{
    Heading,
    search::{Piece, Query},
};
use maud::{Markup, Render, html};
use serde::Serialize;

use super::{activity_chart::period_name, article_text};
use crate::web::{failure::Result, links, request::Request};

const MAX_GROUPS_NAMED: usize = 6;
const MAX_ATTACHMENTS: usize = 200;
/// This text is shown in place of an article that cannot be read.
const DAMAGED_ARTICLE: &[u8] = b"Subject: damaged\n\n[This copy is damaged, and awaits repair.]";

/// A time that a page shows to the minute, and that JSON gives in the format of RFC 3339.
#[derive(Clone, Copy)]
pub(in crate::web) struct Date(pub(in crate::web) Time);

impl Serialize for Date {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        self.0.to_rfc3339().serialize(serializer)
    }
}

impl Render for Date {
    fn render(&self) -> Markup {
        // The parts are cut out of a date such as `Mon, 05 Apr 1993 10:00:00 +0000`.
        let header = self.0.to_header();
        let day = header.get(5..16).unwrap_or_default().trim_start_matches('0');
        let minute = header.get(17..22).unwrap_or_default();
        html! { time datetime=(self.0.to_rfc3339()) { (day) ", " (minute) " UTC" } }
    }
}

#[derive(Serialize)]
pub(in crate::web) struct ShownAuthor {
    pub(in crate::web) id: AuthorId,
    /// If the author gives no name, their address stands in for it.
    pub(in crate::web) name: String,
    pub(in crate::web) address: String,
}

impl ShownAuthor {
    pub(in crate::web) fn of(request: &Request, heading: &Heading) -> Self {
        let Author { name, address } = heading.author();
        let name = [&name, &address].into_iter().find(|name| !name.is_empty()).map_or("(no name)", String::as_str);
        Self { id: heading.author_id, name: request.masked(name), address: request.masked(&address) }
    }
}

impl Render for ShownAuthor {
    fn render(&self) -> Markup {
        html! { a.author href=(links::author(self.id)) { bdi { (self.name) } } }
    }
}

/// What a list shows of an article: its subject, author, date and groups.
#[derive(Serialize)]
pub(in crate::web) struct ShownHeading {
    pub(in crate::web) message_id: MessageId,
    pub(in crate::web) subject: String,
    pub(in crate::web) from: String,
    pub(in crate::web) author: ShownAuthor,
    pub(in crate::web) date: Option<Date>,
    pub(in crate::web) groups: Vec<GroupName>,
}

impl ShownHeading {
    pub(in crate::web) fn of(request: &Request, heading: &Heading) -> Self {
        Self {
            message_id: heading.id.clone(),
            subject: request.masked(if heading.subject.trim().is_empty() { "(no subject)" } else { &heading.subject }),
            from: request.masked(&heading.from),
            author: ShownAuthor::of(request, heading),
            date: heading.time.map(Date),
            groups: heading.groups.clone(),
        }
    }

    /// Links to the article's groups, and to its month in the first of them.
    pub(in crate::web) fn trail(&self) -> Markup {
        html! { nav.trail aria-label="Groups" {
            (self.group_links())
            @if let (Some(group), Some(Date(time))) = (self.groups.first(), self.date) {
                @let [_, _, month, _] = Period::holding(time.day());
                " › " a href=(links::group(group.as_str(), month)) { (period_name(month)) }
            }
        } }
    }

    /// The article as a row of a list.
    pub(in crate::web) fn row(&self) -> Markup {
        html! {
            a.title href=(links::in_thread(&self.message_id)) { bdi { (self.subject) } }
            p.meta { (self.byline()) " · " (self.group_links()) }
        }
    }

    /// The article's author and date.
    pub(in crate::web) fn byline(&self) -> Markup {
        html! { (self.author) @if let Some(date) = self.date { " · " (date) } }
    }

    pub(in crate::web) fn group_links(&self) -> Markup {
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
pub(in crate::web) struct SearchHit {
    #[serde(flatten)]
    heading: ShownHeading,
    snippet: Vec<Piece>,
}

impl SearchHit {
    pub(in crate::web) fn all(request: &Request, query: &Query, headings: &[Heading]) -> Result<Vec<Self>> {
        let mut hits = Vec::new();
        for heading in headings {
            let article = ShownArticle::of(request, heading)?;
            hits.push(Self { snippet: query.snippet(&article.text), heading: article.heading });
        }
        Ok(hits)
    }

    /// The snippet is made anew, since addresses can be masked only in its whole text.
    pub(super) fn from_member(request: &Request, query: &Query, heading: &Heading, snippet: Vec<Piece>) -> Self {
        let text: String = snippet.into_iter().map(|piece| piece.text).collect();
        Self { heading: ShownHeading::of(request, heading), snippet: query.snippet(&request.masked(&text)) }
    }
}

impl Render for SearchHit {
    fn render(&self) -> Markup {
        html! { li {
            (self.heading.row())
            p.snippet { @for piece in &self.snippet { @if piece.is_match { mark { (piece.text) } } @else { (piece.text) } } }
        } }
    }
}

/// An article with its decoded text and its attachments.
#[derive(Serialize)]
pub(in crate::web) struct ShownArticle {
    #[serde(flatten)]
    pub(in crate::web) heading: ShownHeading,
    pub(in crate::web) text: String,
    /// Whether the visitor's account has posted the article.
    #[serde(skip)]
    pub(in crate::web) is_own: bool,
    attachments: Vec<Attachment>,
}

#[derive(Serialize)]
struct Attachment {
    name: Option<String>,
    #[serde(rename = "type")]
    kind: String,
    bytes: usize,
    url: String,
}

impl ShownArticle {
    pub(in crate::web) fn of(request: &Request, heading: &Heading) -> Result<Self> {
        let stored = request.view()?.read(heading.handle);
        let is_own = stored.as_ref().is_ok_and(|stored| request.has_posted(stored));
        let bytes = match stored {
            Err(compeer_store::Error::Damaged(_)) => DAMAGED_ARTICLE.to_vec(),
            Err(compeer_store::Error::OutOfReach(_)) => {
                b"\r\n[The members that keep this article are out of reach just now.]".to_vec()
            }
            Err(compeer_store::Error::Withdrawn) => b"\r\n[This article has been withdrawn.]".to_vec(),
            stored => stored?.bytes,
        };
        Ok(Self { is_own, ..Self::from_decoded(request, heading, &request.view()?.decode(&bytes)) })
    }

    pub(in crate::web) fn from_decoded(request: &Request, heading: &Heading, decoded: &Decoded<'_>) -> Self {
        let (text, pasted_files) = split_off_files(&decoded.text());
        let attached = decoded.attachments().map(|part| (part.name, part.kind, part.bytes.len()));
        let pasted =
            pasted_files.iter().map(|file| (Some(&*file.name), "application/octet-stream".into(), file.bytes.len()));
        let shown_as_text = decoded.attachment_shown_as_text();
        let files =
            attached.chain(pasted).take(MAX_ATTACHMENTS).enumerate().filter(|(index, _)| Some(*index) != shown_as_text);
        let attachments = files.map(|(index, (name, kind, bytes))| Attachment {
            name: name.map(|name| request.masked(name)),
            kind,
            bytes,
            url: format!("{}?number={}", links::article("part", &heading.id), index + 1),
        });
        Self {
            heading: ShownHeading::of(request, heading),
            text: request.masked_citing(&text.replace("\r\n", "\n"), &decoded.head().references()),
            is_own: false,
            attachments: attachments.collect(),
        }
    }

    /// Renders about the first `max_bytes` of the article's text, and the list of its attachments.
    pub(in crate::web) fn body(&self, max_bytes: usize) -> Markup {
        html! {
            .text { (article_text::render(&self.text[..self.text.floor_char_boundary(max_bytes)])) }
            @if self.text.len() > max_bytes {
                p.notice { "It goes on: see " a href=(links::article("raw", &self.heading.message_id)) { "the original" } "." }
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
