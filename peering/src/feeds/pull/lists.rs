//! Asks a server for as little of a list of groups as a wildmat needs.

use compeer_protocol::{GroupName, Wildmat, glob_matches};

use crate::feeds::client::{connection::Client, error::Result, response::Response};

/// A list is read no further.
const MAX_LINES: usize = 4_000_000;
/// With its keywords, a longer pattern would not fit in a command of 512 bytes.
const MAX_PATTERN_BYTES: usize = 480;

/// A list with a line for each group.
#[derive(Clone, Copy)]
pub(super) enum GroupList {
    Active,
    Descriptions,
}

/// How much of a list came.
pub(super) enum Listed {
    Whole,
    /// It was too long. The connection is in mid-answer, and of no more use.
    Cut,
    Refused(Response),
}

impl GroupList {
    fn command(self, pattern: Option<&str>) -> String {
        match (self, pattern) {
            // The oldest servers know no keyword.
            (Self::Active, None) => "LIST".into(),
            (Self::Active, Some(pattern)) => format!("LIST ACTIVE {pattern}"),
            (Self::Descriptions, None) => "LIST NEWSGROUPS".into(),
            (Self::Descriptions, Some(pattern)) => format!("LIST NEWSGROUPS {pattern}"),
        }
    }
}

impl Client {
    /// Visits the line of each wanted group.
    ///
    /// Each pattern has a command of its own, because a server from before RFC 3977 finds nothing for a list of them.
    pub(super) async fn list(
        &mut self,
        list: GroupList,
        wanted: &Wildmat,
        mut visit: impl FnMut(GroupName, &[u8]),
    ) -> Result<Listed> {
        let patterns = server_patterns(wanted);
        let mut answered = 0;
        let mut ignores_patterns = false;
        while answered < patterns.len() && !ignores_patterns {
            let pattern = &patterns[answered];
            let earlier = &patterns[..answered];
            let command = list.command(Some(pattern));
            let visit_new = |name: GroupName, line: &[u8]| {
                if !matches(pattern, &name) {
                    ignores_patterns = true;
                } else if wanted.matches(&name) && !matches_any(earlier, &name) {
                    visit(name, line);
                }
            };
            match self.read_list(&command, visit_new).await? {
                Listed::Whole => answered += 1,
                Listed::Cut => return Ok(Listed::Cut),
                Listed::Refused(_) => break,
            }
        }
        if !patterns.is_empty() && answered == patterns.len() {
            return Ok(Listed::Whole);
        }
        let visit_rest = |name: GroupName, line: &[u8]| {
            if wanted.matches(&name) && !matches_any(&patterns[..answered], &name) {
                visit(name, line);
            }
        };
        self.read_list(&list.command(None), visit_rest).await
    }

    async fn read_list(&mut self, command: &str, mut visit: impl FnMut(GroupName, &[u8])) -> Result<Listed> {
        let response = self.ask(command).await?;
        // For a list, 503 is the standard way to say that the server does not keep it.
        if response.is_refusal() || response.code == 503 {
            return Ok(Listed::Refused(response));
        } else if response.code != 215 {
            return Err(response.unexpected("LIST"));
        }
        for _ in 0..MAX_LINES {
            let Some(line) = self.block_line().await? else { return Ok(Listed::Whole) };
            let line = line.trim_ascii_start();
            if let Some(name) = line.split(u8::is_ascii_whitespace).next().and_then(GroupName::from_bytes) {
                visit(name, line);
            }
        }
        Ok(Listed::Cut)
    }
}

fn matches(pattern: &str, name: &GroupName) -> bool {
    glob_matches(pattern.as_bytes(), name.as_str().as_bytes())
}

fn matches_any(patterns: &[String], name: &GroupName) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

/// Patterns of RFC 3977 that together match at least what `wanted` does. There are none if it takes the whole list.
fn server_patterns(wanted: &Wildmat) -> Vec<String> {
    let mut patterns = Vec::new();
    for pattern in wanted.to_string().split(',').filter(|pattern| !pattern.starts_with(['!', '@'])) {
        // The standard has no classes such as `[a-m]`.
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
