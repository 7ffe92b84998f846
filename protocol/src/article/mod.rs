//! Articles: reading them leniently, telling copies apart, and presenting them to newsreaders.

mod author;
mod cancel;
mod content;
pub mod control;
mod head;
mod inject;
mod mime;
mod overview;
mod product;
mod served;
mod size;
pub mod text;

use std::collections::HashSet;

pub use author::Author;
pub use cancel::{Lock, Withdrawal};
pub use head::{Field, Head};
pub use inject::{BadPost, Injector, as_post};
pub use mime::{Attachment, Decoded, parse_mime};
pub use overview::Overview;
pub use product::{BadChecksum, Product};
pub use served::{Stamp, write_served_head};
pub use size::SizeLimits;

use crate::{ContentHash, Day, GroupName, Key, MessageId, Time};

/// The most groups that one article may be posted to.
pub const MAX_GROUPS: usize = 500;

/// An article as it is stored: unstuffed, with CRLF line ends, otherwise as received.
#[derive(Debug, Clone)]
pub struct Article {
    bytes: Vec<u8>,
    id: MessageId,
    key: Key,
    groups: Vec<GroupName>,
    control_group: Option<GroupName>,
    time: Option<Time>,
    content: ContentHash,
}

/// Why some bytes are no article.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NotAnArticle {
    /// The first line is no header.
    #[error("it does not start with a header")]
    NoHeader,
    /// Probably mail.
    #[error("it has no Newsgroups header")]
    NoNewsgroups,
    /// Over [`MAX_GROUPS`].
    #[error("it is posted to more than {MAX_GROUPS} groups")]
    TooManyGroups,
}

impl Article {
    /// Reads an article whose lines end in LF, CRLF or a mixture.
    pub fn parse(bytes: Vec<u8>) -> Result<Self, NotAnArticle> {
        let bytes = with_crlf(bytes);
        let head = Head::parse(&bytes);
        if head.fields().first().is_none_or(|first| first.name().is_empty()) {
            return Err(NotAnArticle::NoHeader);
        }
        let groups = valid_groups(head.get("Newsgroups").ok_or(NotAnArticle::NoNewsgroups)?)?;
        let content = content::hash(&head);
        let id = head.message_id().unwrap_or_else(|| MessageId::derived_from(&content));
        let control_group = head.get("Control").map(|control| GroupName::control(cancel::is_cancel(control)));
        Ok(Self { key: id.key(), id, groups, control_group, time: head.time(), content, bytes })
    }

    /// All of it.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// All of it, to keep.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// As a file of text has it: with LF line ends, and the empty line after the headers even if it came without.
    pub fn to_text(&self) -> Vec<u8> {
        let mut text = Vec::with_capacity(self.bytes.len());
        for line in self.bytes.split_inclusive(|&byte| byte == b'\n') {
            // A CR of its own at the end of a line would be taken for part of the line end.
            match line.strip_suffix(b"\r\n").filter(|words| !words.ends_with(b"\r")) {
                Some(words) => text.extend(words.iter().chain(b"\n")),
                None => text.extend(line),
            }
        }
        text.extend((!self.head().is_terminated()).then_some(b'\n'));
        text
    }

    /// Its header fields and body.
    pub fn head(&self) -> Head<'_> {
        Head::parse(&self.bytes)
    }

    /// Its own id, or else one derived from its content.
    pub fn id(&self) -> &MessageId {
        &self.id
    }

    /// The key of its id.
    pub fn key(&self) -> Key {
        self.key
    }

    /// The valid names in `Newsgroups`, once each; `junk` if there is none.
    pub fn groups(&self) -> &[GroupName] {
        &self.groups
    }

    /// Where newsreaders find it: in its groups, unless it is a control message.
    pub fn filed_in(&self) -> &[GroupName] {
        self.control_group.as_ref().map_or(&self.groups, std::slice::from_ref)
    }

    /// When it says that it was written.
    pub fn time(&self) -> Option<Time> {
        self.time
    }

    /// Its partition.
    pub fn day(&self) -> Day {
        self.time.map_or(Day::UNDATED, Time::day)
    }

    /// Equal for copies that differ only by relaying.
    pub fn content_hash(&self) -> ContentHash {
        self.content
    }
}

/// The valid names in a `Newsgroups` header, once each; `junk` if there is none.
pub fn valid_groups(newsgroups: &[u8]) -> Result<Vec<GroupName>, NotAnArticle> {
    let mut seen = HashSet::new();
    let names = newsgroups.split(|&byte| byte == b',').map(<[u8]>::trim_ascii);
    let groups: Vec<_> =
        names.filter(|name| seen.insert(*name)).filter_map(GroupName::from_bytes).take(MAX_GROUPS + 1).collect();
    match groups.len() {
        0 => Ok(vec![GroupName::junk()]),
        1..=MAX_GROUPS => Ok(groups),
        _ => Err(NotAnArticle::TooManyGroups),
    }
}

/// Ends every line, the last one too, with CRLF. A CR elsewhere is text.
pub(crate) fn with_crlf(bytes: Vec<u8>) -> Vec<u8> {
    let is_bare = |&at: &usize| at == 0 || bytes[at - 1] != b'\r';
    if bytes.is_empty() || (bytes.ends_with(b"\n") && !memchr::memchr_iter(b'\n', &bytes).any(|at| is_bare(&at))) {
        return bytes;
    }
    let mut converted = Vec::with_capacity(bytes.len() + bytes.len() / 16 + 2);
    let mut copied = 0;
    for at in memchr::memchr_iter(b'\n', &bytes).filter(is_bare) {
        converted.extend_from_slice(&bytes[copied..at]);
        converted.push(b'\r');
        copied = at;
    }
    converted.extend_from_slice(&bytes[copied..]);
    if !converted.ends_with(b"\n") {
        converted.extend_from_slice(b"\r\n");
    }
    converted
}

#[cfg(test)]
mod tests;
