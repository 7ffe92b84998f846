//! The content hash. It is stored, and ids are derived from it, so its definition must never change.

use super::{Field, Head};
use crate::ContentHash;

/// Headers that relays and archives add, rewrite or drop.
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
    let has_id = head.message_id().is_some();
    let substantial = |field: &&Field<'_>| !(is_trace(field) || has_id && field.is("Message-ID"));
    let mut lines: Vec<_> = head.fields().iter().filter(substantial).map(canonical).collect();
    lines.sort_unstable();
    // One buffer, because BLAKE3 hashes several chunks at once only when it is handed them together.
    let mut content = lines.concat();
    content.push(b'\n');
    content.extend_from_slice(without_outer_blank_lines(head.body()));
    ContentHash::from(*blake3::hash(&content).as_bytes())
}

fn is_trace(field: &Field<'_>) -> bool {
    TRACE_HEADERS.iter().any(|name| field.is(name))
        || field.name().get(..9).is_some_and(|start| start.eq_ignore_ascii_case(b"X-Google-"))
}

/// The lower-case name, a colon, and each word of the value after one space.
fn canonical(field: &Field<'_>) -> Vec<u8> {
    let mut line = Vec::with_capacity(field.lines().len() + 3);
    line.extend(field.name().iter().map(u8::to_ascii_lowercase));
    line.push(b':');
    for word in field.value().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
        line.push(b' ');
        line.extend_from_slice(word);
    }
    line.push(b'\n');
    line
}

fn without_outer_blank_lines(mut body: &[u8]) -> &[u8] {
    while let Some(rest) = body.strip_prefix(b"\r\n").or_else(|| body.strip_suffix(b"\r\n")) {
        body = rest;
    }
    body
}
