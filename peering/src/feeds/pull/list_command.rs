//! Sends the `LIST` commands with which a pull reads a server's groups, asking for no more groups than it must.

use compeer_protocol::{GroupName, Wildmat, glob_matches};

use crate::feeds::client::{connection::Client, error::Result, response::Response};

/// A list of groups is read no further than this many lines.
const MAX_LINES: usize = 4_000_000;
/// A longer pattern would not fit into an NNTP command of 512 bytes, together with the command's keywords.
const MAX_PATTERN_BYTES: usize = 480;

/// Which of a server's lists to read. Each has one line for each group.
#[derive(Clone, Copy)]
pub(super) enum ListKind {
    Active,
    Descriptions,
}

/// How much of a list of groups the server gave.
pub(super) enum ListOutcome {
    Complete,
    /// The list was too long. The server is in the middle of its answer, so the connection cannot be used again.
    CutShort,
    Refused(Response),
}

impl ListKind {
    fn command(self, pattern: Option<&str>) -> String {
        match (self, pattern) {
            // The oldest servers understand `LIST`, but not `LIST ACTIVE`.
            (Self::Active, None) => "LIST".into(),
            (Self::Active, Some(pattern)) => format!("LIST ACTIVE {pattern}"),
            (Self::Descriptions, None) => "LIST NEWSGROUPS".into(),
            (Self::Descriptions, Some(pattern)) => format!("LIST NEWSGROUPS {pattern}"),
        }
    }
}

/// Calls `visit` with the name and the line of each wanted group in one of the server's lists.
///
/// Each pattern is sent in a command of its own, because a server from before RFC 3977 finds nothing for a list of
/// patterns. If the server refuses or ignores a pattern, the remaining groups are picked from its whole list.
pub(super) async fn list_groups(
    client: &mut Client,
    kind: ListKind,
    wanted: &Wildmat,
    mut visit: impl FnMut(GroupName, &[u8]),
) -> Result<ListOutcome> {
    let patterns = server_patterns(wanted);
    let mut answered = 0;
    for pattern in &patterns {
        let earlier = &patterns[..answered];
        let mut server_ignores_patterns = false;
        let visit_new = |name: GroupName, line: &[u8]| {
            if !matches(pattern, &name) {
                server_ignores_patterns = true;
            } else if wanted.matches(&name) && !matches_any(earlier, &name) {
                visit(name, line);
            }
        };
        match read_list(client, &kind.command(Some(pattern)), visit_new).await? {
            ListOutcome::Complete => answered += 1,
            ListOutcome::CutShort => return Ok(ListOutcome::CutShort),
            ListOutcome::Refused(_) => break,
        }
        if server_ignores_patterns {
            break;
        }
    }
    if !patterns.is_empty() && answered == patterns.len() {
        return Ok(ListOutcome::Complete);
    }
    let visit_remaining = |name: GroupName, line: &[u8]| {
        if wanted.matches(&name) && !matches_any(&patterns[..answered], &name) {
            visit(name, line);
        }
    };
    read_list(client, &kind.command(None), visit_remaining).await
}

/// Sends one `LIST` command, and calls `visit` for each line of the answer that starts with a valid group name.
async fn read_list(client: &mut Client, command: &str, mut visit: impl FnMut(GroupName, &[u8])) -> Result<ListOutcome> {
    let response = client.ask(command).await?;
    // In answer to `LIST`, 503 is the standard way to say that the server does not keep that list.
    if response.is_refusal() || response.code == 503 {
        return Ok(ListOutcome::Refused(response));
    }
    if response.code != 215 {
        return Err(response.unexpected("LIST"));
    }
    if response.has_packed_list() {
        client.expand_list().await?;
    }
    for _ in 0..MAX_LINES {
        let Some(line) = client.block_line().await? else { return Ok(ListOutcome::Complete) };
        let line = line.trim_ascii_start();
        let first_word = line.split(u8::is_ascii_whitespace).next();
        if let Some(name) = first_word.and_then(GroupName::from_bytes) {
            visit(name, line);
        }
    }
    Ok(ListOutcome::CutShort)
}

fn matches(pattern: &str, name: &GroupName) -> bool {
    glob_matches(pattern.as_bytes(), name.as_str().as_bytes())
}

fn matches_any(patterns: &[String], name: &GroupName) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

/// Returns patterns in the syntax of RFC 3977 that together match every wanted group, and perhaps others.
/// An empty result means that the server must be asked for its whole list.
fn server_patterns(wanted: &Wildmat) -> Vec<String> {
    let mut patterns = Vec::new();
    for pattern in wanted.to_string().split(',').filter(|pattern| !pattern.starts_with(['!', '@'])) {
        // RFC 3977 has no character classes such as `[a-m]`, so the pattern ends in `*` from its first class on.
        let pattern = match pattern.split_once(['[', ']']) {
            Some((before_class, _)) => format!("{before_class}*"),
            None => pattern.to_owned(),
        };
        if pattern.len() > MAX_PATTERN_BYTES || pattern.bytes().all(|byte| byte == b'*') {
            return Vec::new();
        }
        if !patterns.contains(&pattern) {
            patterns.push(pattern);
        }
    }
    patterns
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn the_server_is_asked_for_every_wanted_group(
            wanted in r"([ab*?]|\[ab\]){1,3}(,[!@]?([ab*?]|\[\^a\]){1,3}){0,3}",
            name in "[abc]{1,4}",
        ) {
            let wanted: Wildmat = wanted.parse().unwrap();
            let name: GroupName = name.parse().unwrap();
            let patterns = server_patterns(&wanted);
            prop_assert!(patterns.iter().all(|pattern| !pattern.contains(['[', ']', '!', '@', ','])));
            prop_assert!(!wanted.matches(&name) || patterns.is_empty() || matches_any(&patterns, &name));
        }
    }
}
