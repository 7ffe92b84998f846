//! Computes an article's content hash. The hash is stored, and Message-IDs are derived from it, so its definition must
//! never change.

use super::head::{Field, Head};
use crate::{key::ContentHash, scan::is_singly_spaced};

/// The headers that relays and archives add, rewrite or drop. The content hash leaves them out.
const TRACE_HEADERS: [&str; 13] = [
    "Bytes",
    "Date-Received",
    "Lines",
    "Path",
    "Received",
    "Relay-Version",
    "X-BeenThere",
    "X-Original-Bytes",
    "X-Received",
    "X-Received-Body-CRC",
    "X-Received-Bytes",
    "X-Trace",
    "Xref",
];

pub(super) fn hash(head: &Head<'_>) -> ContentHash {
    ContentHash::from(*blake3::hash(&canonical(head)).as_bytes())
}

/// Returns the bytes that are hashed, which are the same for copies that differ only in what relaying changes.
pub(crate) fn canonical(head: &Head<'_>) -> Vec<u8> {
    let has_id = head.message_id().is_some();
    let is_hashed = |field: &&Field<'_>| !(is_trace(field) || (has_id && field.is("Message-ID")));
    let fields = head.fields();
    let mut headers = Vec::with_capacity(fields.iter().map(|field| field.lines().len() + 3).sum());
    let mut lines = Vec::with_capacity(fields.len());
    for field in fields.iter().filter(is_hashed) {
        let start = headers.len();
        write_canonical_line(field, &mut headers);
        lines.push(start..headers.len());
    }
    lines.sort_unstable_by_key(|line| &headers[line.clone()]);
    // Everything is copied into one buffer, because BLAKE3 is much faster when it is given its input all at once.
    let mut content = Vec::with_capacity(headers.len() + 1 + head.body().len());
    for line in lines {
        content.extend_from_slice(&headers[line]);
    }
    content.push(b'\n');
    content.extend_from_slice(without_outer_blank_lines(head.body()));
    content
}

fn is_trace(field: &Field<'_>) -> bool {
    TRACE_HEADERS.iter().any(|name| field.is(name))
        || field.name().get(..9).is_some_and(|start| start.eq_ignore_ascii_case(b"X-Google-"))
}

/// Appends a header in a form that does not depend on case or folding: the name in lower case, a colon, and each word
/// of the value after one space.
fn write_canonical_line(field: &Field<'_>, line: &mut Vec<u8>) {
    line.extend(field.name().iter().map(u8::to_ascii_lowercase));
    line.push(b':');
    let value = field.value();
    if is_singly_spaced(value) {
        line.push(b' ');
        line.extend_from_slice(value);
    } else {
        for word in value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
            line.push(b' ');
            line.extend_from_slice(word);
        }
    }
    line.push(b'\n');
}

fn without_outer_blank_lines(mut body: &[u8]) -> &[u8] {
    while let Some(rest) = body.strip_prefix(b"\r\n").or_else(|| body.strip_suffix(b"\r\n")) {
        body = rest;
    }
    body
}
