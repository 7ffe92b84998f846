//! The header that a stored article is served with.

use std::borrow::Cow;

use super::Head;
use crate::MessageId;

/// What the serving node adds.
#[derive(Debug, Clone, Copy)]
pub struct Stamp<'a> {
    /// Goes in front of `Path`, unless the article was posted there.
    pub node: &'a str,
    /// The whole `Xref` header without its line end, or empty for none.
    pub xref: &'a [u8],
}

/// Appends the header lines, without the empty line after them.
///
/// Stored lines pass unchanged, but for `Path`, `Xref`, a `Message-ID` that is not exactly the id, and
/// lines that are no header. A mandatory header that is absent or empty is supplied.
pub fn write_served_head(head: &Head<'_>, id: &MessageId, stamp: Stamp<'_>, out: &mut Vec<u8>) {
    let mut put = |parts: &[&[u8]]| parts.iter().for_each(|part| out.extend_from_slice(part));
    let (node, id) = (stamp.node.as_bytes(), id.as_str().as_bytes());
    let (mut has_path, mut has_id) = (false, false);
    for field in head.fields() {
        let is_mandatory = || ["Path", "Message-ID", "From", "Subject", "Date"].iter().any(|name| field.is(name));
        if field.is("Xref") || field.value().is_empty() && is_mandatory() {
            continue;
        } else if field.is("Path") && !has_path {
            has_path = true;
            let prefix = if head.injected_at() == Some(node) { [&b""[..]; 2] } else { [node, b"!"] };
            put(&[b"Path: ", prefix[0], prefix[1], field.value(), b"\r\n"]);
        } else if field.is("Message-ID") && field.value() == id && !has_id {
            has_id = true;
            put(&[field.lines()]);
        } else if field.is("Message-ID") {
            put(&[b"X-Original-", field.lines()]);
        } else if field.name().is_empty() {
            put(&[b"X-Stray-Line: ", field.lines()]);
        } else {
            put(&[field.lines()]);
        }
    }
    if !has_path {
        put(&[b"Path: ", node, b"!not-for-mail\r\n"]);
    }
    if !has_id {
        put(&[b"Message-ID: ", id, b"\r\n"]);
    }
    for (name, value) in READER_HEADERS.iter().filter(|(name, _)| head.get(name).is_none()) {
        put(&[name.as_bytes(), b": ", &value(head), b"\r\n"]);
    }
    if !stamp.xref.is_empty() {
        put(&[stamp.xref, b"\r\n"]);
    }
}

type StandIn = for<'a> fn(&Head<'a>) -> Cow<'a, [u8]>;

/// What a newsreader lists, in overview order, each with what stands in when the article lacks it.
pub(super) const READER_HEADERS: [(&str, StandIn); 3] = [
    // Early B News called it Title.
    ("Subject", |head| head.get("Title").unwrap_or(b"(no subject)").into()),
    ("From", |head| sender_in_path(head).unwrap_or_else(|| b"unknown@unknown.invalid".into()).into()),
    ("Date", |head| head.time().unwrap_or_default().to_header().into_bytes().into()),
];

/// Before there was `From`, the path ended in `site!user`.
fn sender_in_path(head: &Head<'_>) -> Option<Vec<u8>> {
    let mut hops = head.get("Path")?.rsplit(|&byte| byte == b'!');
    let (user, site) = (hops.next()?, hops.next()?);
    let is_word = |hop: &[u8]| !hop.is_empty() && hop.iter().all(u8::is_ascii_alphanumeric);
    (is_word(user) && is_word(site)).then(|| [user, b"@", site, b".UUCP"].concat())
}
