//! Writes the headers with which a stored article is served to readers and peers.

use std::borrow::Cow;

use super::head::Head;
use crate::message_id::MessageId;

/// What a node adds to an article's headers when it serves the article.
#[derive(Debug, Clone, Copy)]
pub struct Stamp<'a> {
    /// The node's name. It is put at the front of `Path`, unless the article was posted to this node and so has it
    /// there already.
    pub node: &'a str,
    /// The whole `Xref` header without its line end. If this is empty, the article is served without `Xref`.
    pub xref: &'a [u8],
}

/// Appends an article's headers to `out` as they are served, without the empty line after them.
///
/// Most stored lines are copied unchanged. `Path` and `Xref` get the stamp. A `Message-ID` header that is not exactly
/// `id` is renamed, and a line that is no header is made into one. A mandatory header that is absent or empty is
/// supplied.
pub fn write_served_head(head: &Head<'_>, id: &MessageId, stamp: Stamp<'_>, out: &mut Vec<u8>) {
    let node = stamp.node.as_bytes();
    let id = id.as_str().as_bytes();
    let mut has_path = false;
    let mut has_id = false;
    for field in head.fields() {
        let is_mandatory = || ["Path", "Message-ID", "From", "Subject", "Date"].iter().any(|name| field.is(name));
        if field.is("Xref") || (field.value().is_empty() && is_mandatory()) {
            continue;
        }
        if field.is("Path") && !has_path {
            has_path = true;
            if head.injected_at() == Some(node) {
                append(out, &[b"Path: ", field.value(), b"\r\n"]);
            } else {
                append(out, &[b"Path: ", node, b"!", field.value(), b"\r\n"]);
            }
        } else if field.is("Message-ID") && field.value() == id && !has_id {
            has_id = true;
            append(out, &[field.lines()]);
        } else if field.is("Message-ID") {
            append(out, &[b"X-Original-", field.lines()]);
        } else if field.name().is_empty() {
            append(out, &[b"X-Stray-Line: ", field.lines()]);
        } else {
            append(out, &[field.lines()]);
        }
    }
    if !has_path {
        append(out, &[b"Path: ", node, b"!not-for-mail\r\n"]);
    }
    if !has_id {
        append(out, &[b"Message-ID: ", id, b"\r\n"]);
    }
    for (name, fallback) in READER_HEADERS {
        if head.get(name).is_none() {
            append(out, &[name.as_bytes(), b": ", &fallback(head), b"\r\n"]);
        }
    }
    if !stamp.xref.is_empty() {
        append(out, &[stamp.xref, b"\r\n"]);
    }
}

fn append(out: &mut Vec<u8>, parts: &[&[u8]]) {
    for part in parts {
        out.extend_from_slice(part);
    }
}

/// A function that makes up the value of a header which an article lacks.
type Fallback = for<'a> fn(&Head<'a>) -> Cow<'a, [u8]>;

/// The headers that a newsreader shows in its list of articles, in the order of the overview. Each has a fallback for
/// articles that lack it.
pub(super) const READER_HEADERS: [(&str, Fallback); 3] = [
    // Early versions of B News called the subject `Title`.
    ("Subject", |head| head.get("Title").unwrap_or(b"(no subject)").into()),
    ("From", |head| sender_in_path(head).unwrap_or_else(|| b"unknown@unknown.invalid".into()).into()),
    ("Date", |head| head.time().unwrap_or_default().to_header().into_bytes().into()),
];

/// Makes an address from the end of `Path`. Before articles had a `From` header, the path ended in `site!user`.
fn sender_in_path(head: &Head<'_>) -> Option<Vec<u8>> {
    let mut hops = head.get("Path")?.rsplit(|&byte| byte == b'!');
    let user = hops.next()?;
    let site = hops.next()?;
    let is_word = |hop: &[u8]| !hop.is_empty() && hop.iter().all(u8::is_ascii_alphanumeric);
    if is_word(user) && is_word(site) { Some([user, b"@", site, b".UUCP"].concat()) } else { None }
}
