//! A whole article, together with the facts by which a node files it.

use std::sync::OnceLock;

use super::{
    cancel,
    chunk::{Seat, Unpacked},
    content,
    head::{FieldSpan, Head},
    line_ends::with_crlf,
    newsgroups::{NotAnArticle, valid_groups},
};
use crate::{
    day::{Day, Time},
    group::GroupName,
    key::{ContentHash, Key},
    message_id::MessageId,
};

/// An article as it is stored. Its lines end in CRLF and are not dot-stuffed. Otherwise it is as it was received.
#[derive(Debug, Clone)]
pub struct Article {
    bytes: Vec<u8>,
    fields: Vec<FieldSpan>,
    id: MessageId,
    key: Key,
    groups: Vec<GroupName>,
    control_group: Option<GroupName>,
    time: Option<Time>,
    /// Hashing takes longer than all the rest of parsing, and many callers never ask for it.
    content: OnceLock<ContentHash>,
    seat: Option<Seat>,
}

impl Article {
    /// Parses an article whose lines end in LF, CRLF or a mixture of both.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, NotAnArticle> {
        let bytes = with_crlf(bytes);
        let head = Head::parse(&bytes);
        if head.fields().first().is_none_or(|first| first.name().is_empty()) {
            return Err(NotAnArticle::NoHeader);
        }
        let groups = valid_groups(head.get("Newsgroups").ok_or(NotAnArticle::NoNewsgroups)?)?;
        let id = head.message_id().unwrap_or_else(|| MessageId::derived_from(&content::hash(&head)));
        let control_group = head.get("Control").map(|control| GroupName::control(cancel::is_cancel(control)));
        Ok(Self {
            key: id.key(),
            id,
            groups,
            control_group,
            fields: head.spans(),
            time: head.time(),
            content: OnceLock::new(),
            seat: None,
            bytes,
        })
    }

    /// Parses an article that has come in a chunk.
    pub fn parse_unpacked(Unpacked { bytes, seat }: Unpacked) -> Result<Self, NotAnArticle> {
        let length = bytes.len();
        let article = Self::parse(bytes)?;
        // Mending line ends only ever adds bytes.
        let is_unchanged = article.bytes.len() == length;
        Ok(Self { seat: is_unchanged.then_some(seat), ..article })
    }

    /// Returns where the article lies in the chunk that it came in, if that has exactly these bytes.
    pub fn seat(&self) -> Option<&Seat> {
        self.seat.as_ref()
    }

    /// Returns the whole article: headers and body.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Returns the whole article without copying it.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// Returns the article as a text file would have it. Lines end in LF, and the empty line after the headers is there
    /// even if the article came without one.
    pub fn to_text(&self) -> Vec<u8> {
        let mut text = Vec::with_capacity(self.bytes.len());
        for line in self.bytes.split_inclusive(|&byte| byte == b'\n') {
            // A line whose text ends in a CR keeps its CRLF. Otherwise that CR would be read back as part of the line end.
            match line.strip_suffix(b"\r\n") {
                Some(words) if !words.ends_with(b"\r") => text.extend(words.iter().chain(b"\n")),
                _ => text.extend(line),
            }
        }
        if !self.head().is_terminated() {
            text.push(b'\n');
        }
        text
    }

    /// Splits the article into its header fields and its body.
    pub fn head(&self) -> Head<'_> {
        Head::from_spans(&self.bytes, &self.fields)
    }

    /// Returns the article's Message-ID. An article that has no usable one gets an id derived from its content.
    pub fn id(&self) -> &MessageId {
        &self.id
    }

    /// Returns the key of the article's Message-ID.
    pub fn key(&self) -> Key {
        self.key
    }

    /// Returns the valid names in the `Newsgroups` header, each once. If there is none, returns the group `junk`.
    pub fn groups(&self) -> &[GroupName] {
        &self.groups
    }

    /// Returns the groups in which newsreaders find the article. These are its own groups, except that a control
    /// message is filed in `control` or `control.cancel`.
    pub fn filed_in(&self) -> &[GroupName] {
        self.control_group.as_ref().map_or(&self.groups, std::slice::from_ref)
    }

    /// Returns the time at which the article says that it was written, if it has a readable date.
    pub fn time(&self) -> Option<Time> {
        self.time
    }

    /// Returns the day under which the article is filed, which is [`Day::UNDATED`] if it has no readable date.
    pub fn day(&self) -> Day {
        self.time.map_or(Day::UNDATED, Time::day)
    }

    /// Returns the hash of the article's content. Copies that differ only in what relaying changes have the same hash.
    pub fn content_hash(&self) -> ContentHash {
        *self.content.get_or_init(|| content::hash(&self.head()))
    }
}
