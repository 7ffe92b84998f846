use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Head, Stamp, served::READER_HEADERS, write_served_head};
use crate::MessageId;

/// Where a field is cut, so that one article cannot swell its groups' overviews.
const MAX_FIELD_BYTES: usize = 4096;

/// What `OVER` tells of an article, apart from its numbers.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overview<'a> {
    #[serde(borrow, with = "serde_bytes")]
    text: Cow<'a, [u8]>,
    #[serde(borrow, with = "serde_bytes")]
    injected_at: Cow<'a, [u8]>,
    unstamped_bytes: u32,
    lines: u32,
}

impl Overview<'_> {
    /// The headers in [`text`](Self::text), in order.
    pub const HEADERS: [&'static str; 5] = ["Subject", "From", "Date", "Message-ID", "References"];

    /// The overview of a stored article.
    pub fn of(head: &Head<'_>, id: &MessageId) -> Self {
        let mut text = Vec::with_capacity(1024);
        write_served_head(head, id, Stamp { node: "", xref: b"" }, &mut text);
        let unstamped_bytes = (text.len() + 2 + head.body().len()) as u32;
        text.clear();
        for (name, stand_in) in READER_HEADERS {
            let value = head.get(name).map_or_else(|| stand_in(head), Cow::Borrowed);
            Self::write_unfolded(&value[..value.len().min(MAX_FIELD_BYTES)], &mut text);
            text.push(b'\t');
        }
        text.extend_from_slice(id.as_str().as_bytes());
        text.push(b'\t');
        write_references(head.get("References").unwrap_or_default(), &mut text);
        let injected_at = head.injected_at().unwrap_or_default().iter().take(MAX_FIELD_BYTES).copied().collect();
        Self {
            text: text.into(),
            injected_at,
            unstamped_bytes,
            lines: memchr::memchr_iter(b'\n', head.body()).count() as u32,
        }
    }

    /// The same, without a copy of its text.
    pub fn borrowed(&self) -> Overview<'_> {
        Overview { text: Cow::Borrowed(&self.text), injected_at: Cow::Borrowed(&self.injected_at), ..*self }
    }

    /// The values of [`HEADERS`](Self::HEADERS), separated by tabs.
    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// The value of `HEADERS[index]`.
    pub fn field(&self, index: usize) -> &[u8] {
        self.text.split(|&byte| byte == b'\t').nth(index).unwrap_or_default()
    }

    /// The article's id.
    pub fn id(&self) -> Option<MessageId> {
        MessageId::from_bytes(self.field(3))
    }

    /// The size of the article as served with that stamp.
    pub fn bytes(&self, stamp: Stamp<'_>) -> usize {
        let without_path = self.unstamped_bytes as usize - "!".len();
        let is_ours = !stamp.node.is_empty() && *self.injected_at == *stamp.node.as_bytes();
        let path = if is_ours { 0 } else { stamp.node.len() + "!".len() };
        without_path + path + if stamp.xref.is_empty() { 0 } else { stamp.xref.len() + 2 }
    }

    /// Lines in the body.
    pub fn lines(&self) -> u32 {
        self.lines
    }

    /// Appends a header's value as `OVER` and `HDR` give it (RFC 3977 section 8.3.2).
    pub fn write_unfolded(mut value: &[u8], out: &mut Vec<u8>) {
        while let Some(at) = value.iter().position(|byte| b"\r\n\t\0".contains(byte)) {
            out.extend_from_slice(&value[..at]);
            value = value[at..].strip_prefix(b"\r\n").unwrap_or_else(|| {
                out.push(b' ');
                &value[at + 1..]
            });
        }
        out.extend_from_slice(value);
    }
}

/// Newsreaders thread by this field, so a damaged one is reduced to its whole ids, and an
/// overlong one to the root and the nearest ancestors.
fn write_references(value: &[u8], out: &mut Vec<u8>) {
    let mut words = value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    if value.len() <= MAX_FIELD_BYTES && words.all(|word| MessageId::spelled_by(word).is_some()) {
        return Overview::write_unfolded(value, out);
    }
    let mut ids = MessageId::all_in(value);
    let Some(root) = ids.next() else { return };
    let mut length = root.len();
    let fits = |id: &&str| {
        length += 1 + id.len();
        length <= MAX_FIELD_BYTES
    };
    let mut kept: Vec<_> = ids.rev().take_while(fits).collect();
    kept.push(root);
    kept.reverse();
    out.extend_from_slice(kept.join(" ").as_bytes());
}
