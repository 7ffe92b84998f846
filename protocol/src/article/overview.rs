//! Overviews: the one-line summaries from which newsreaders list and thread articles.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{
    head::Head,
    served::{READER_HEADERS, Stamp, write_served_head},
};
use crate::{day::Time, message_id::MessageId, scan::has_byte};

/// The length at which an overview's field is cut, so that one article cannot swell the overviews of its groups.
const MAX_FIELD_BYTES: usize = 4096;

/// What NNTP's `OVER` command tells about an article, apart from its numbers in groups.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overview<'a> {
    #[serde(borrow, with = "serde_bytes")]
    text: Cow<'a, [u8]>,
    /// The server to which the article was posted, if its `Path` shows that it has gone no further. Otherwise this is
    /// empty.
    #[serde(borrow, with = "serde_bytes")]
    injected_at: Cow<'a, [u8]>,
    /// The size of the article if it is served with an empty [`Stamp`].
    unstamped_bytes: u32,
    lines: u32,
    /// When the article was written, if that is not what its `Date` says.
    other_time: Option<Time>,
}

impl Overview<'_> {
    /// The names of the headers whose values are in [`text`](Self::text), in order.
    pub const HEADERS: [&'static str; 5] = ["Subject", "From", "Date", "Message-ID", "References"];

    /// Makes the overview of a stored article.
    pub fn of(head: &Head<'_>, id: &MessageId) -> Self {
        let mut text = Vec::with_capacity(1024);
        write_served_head(head, id, Stamp { node: "", xref: b"" }, &mut text);
        let unstamped_bytes = (text.len() + "\r\n".len() + head.body().len()) as u32;
        text.clear();
        for (name, fallback) in READER_HEADERS {
            let value = head.get(name).map_or_else(|| fallback(head), Cow::Borrowed);
            Self::write_unfolded(&value[..value.len().min(MAX_FIELD_BYTES)], &mut text);
            text.push(b'\t');
        }
        text.extend_from_slice(id.as_str().as_bytes());
        text.push(b'\t');
        write_references(&head.references(), &mut text);
        let injected_at = head.injected_at().unwrap_or_default().iter().take(MAX_FIELD_BYTES).copied().collect();
        let date = head.time_in("Date");
        Self {
            text: text.into(),
            injected_at,
            unstamped_bytes,
            lines: memchr::memchr_iter(b'\n', head.body()).count() as u32,
            other_time: head.time_given(date).filter(|&time| head.get("Date").is_some() && date != Some(time)),
        }
    }

    /// Returns the overview with the size of another text: its bytes when served without a stamp, and its lines.
    pub(crate) fn with_size(self, bytes: u32, lines: u32) -> Self {
        Self { unstamped_bytes: bytes.max(1), lines, ..self }
    }

    /// Returns an equal overview that borrows this one's text instead of copying it.
    pub fn borrowed(&self) -> Overview<'_> {
        Overview { text: Cow::Borrowed(&self.text), injected_at: Cow::Borrowed(&self.injected_at), ..*self }
    }

    /// Returns the values of [`HEADERS`](Self::HEADERS), separated by tabs.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// Returns the value of the header `HEADERS[index]`.
    pub fn field(&self, index: usize) -> &[u8] {
        self.text.split(|&byte| byte == b'\t').nth(index).unwrap_or_default()
    }

    /// Returns the value of the `Subject` header, undecoded.
    pub fn subject(&self) -> &[u8] {
        self.field(0)
    }

    /// Returns the value of the `From` header, undecoded.
    pub fn from(&self) -> &[u8] {
        self.field(1)
    }

    /// Returns the ids of the article's ancestors as one text.
    pub fn references_text(&self) -> &[u8] {
        self.field(4)
    }

    /// Returns the article's Message-ID.
    pub fn id(&self) -> Option<MessageId> {
        MessageId::from_bytes(self.field(3))
    }

    /// Returns when the article was written, as [`Head::time`] gives it.
    pub fn time(&self) -> Option<Time> {
        self.other_time.or_else(|| Time::from_header(self.field(2)))
    }

    /// Iterates over the ids of the article's ancestors, with its parent last.
    pub fn references(&self) -> impl DoubleEndedIterator<Item = &str> {
        MessageId::all_in(self.references_text())
    }

    /// Returns the size that the article has when it is served with this stamp.
    pub fn bytes(&self, stamp: Stamp<'_>) -> usize {
        // An empty stamp still puts a `!` at the front of `Path`.
        let mut bytes = self.unstamped_bytes as usize - "!".len();
        let was_posted_here = !stamp.node.is_empty() && *self.injected_at == *stamp.node.as_bytes();
        if !was_posted_here {
            bytes += stamp.node.len() + "!".len();
        }
        if !stamp.xref.is_empty() {
            bytes += stamp.xref.len() + "\r\n".len();
        }
        bytes
    }

    /// Returns the number of lines in the article's body.
    pub fn lines(&self) -> u32 {
        self.lines
    }

    /// Appends a header's value as `OVER` and `HDR` give it (RFC 3977 section 8.3.2). Each CRLF is dropped, and any
    /// other CR, LF, tab or NUL becomes a space.
    pub fn write_unfolded(mut value: &[u8], out: &mut Vec<u8>) {
        // Few values have a control byte, and this test is much quicker than the search below.
        if !has_byte(value, |byte| byte < b' ') {
            out.extend_from_slice(value);
            return;
        }
        while let Some(at) = value.iter().position(|byte| matches!(byte, b'\r' | b'\n' | b'\t' | 0)) {
            out.extend_from_slice(&value[..at]);
            if let Some(rest) = value[at..].strip_prefix(b"\r\n") {
                value = rest;
            } else {
                out.push(b' ');
                value = &value[at + 1..];
            }
        }
        out.extend_from_slice(value);
    }
}

/// Appends the overview's `References` field. Newsreaders thread by it, so it is not simply cut. A damaged header is
/// reduced to its valid ids, and an overlong one to the thread's root and the nearest ancestors.
fn write_references(value: &[u8], out: &mut Vec<u8>) {
    if value.len() <= MAX_FIELD_BYTES && MessageId::is_list(value) {
        Overview::write_unfolded(value, out);
        return;
    }
    let mut ids = MessageId::all_in(value);
    let Some(root) = ids.next() else { return };
    let mut length = root.len();
    let mut kept = Vec::new();
    for id in ids.rev() {
        length += " ".len() + id.len();
        if length > MAX_FIELD_BYTES {
            break;
        }
        kept.push(id);
    }
    kept.push(root);
    kept.reverse();
    out.extend_from_slice(kept.join(" ").as_bytes());
}
