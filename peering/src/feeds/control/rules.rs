//! INN's `control.ctl`: lines of `message:from:newsgroups:action`, of which the last that matches decides.

use std::str::FromStr;

use compeer_protocol::{GroupName, article::Author, glob_matches};

use super::gpgv::Signer;

const MAX_BYTES: usize = 1 << 20;

/// Only the action `verify-NAME` allows anything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rules(Vec<Rule>);

#[derive(Debug, Clone, PartialEq)]
struct Rule {
    verb: String,
    /// Both are patterns, with `|` between.
    from: String,
    groups: String,
    signer: Option<String>,
}

impl FromStr for Rules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err("it is over 1 MiB".into());
        }
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.trim().split('\r')));
        let rule = |(number, line): (usize, &str)| match line.split(':').map(str::trim).collect::<Vec<_>>()[..] {
            [verb, from, groups, action] if !verb.is_empty() && !action.contains(char::is_whitespace) => {
                let signer =
                    action.split('=').next().and_then(|action| action.strip_prefix("verify-")).map(String::from);
                Ok(Rule { verb: verb.to_ascii_lowercase(), from: from.to_lowercase(), groups: groups.into(), signer })
            }
            _ => Err(format!("line {number} is not message:from:newsgroups:action")),
        };
        // Lines that start with a slash are INN's own settings.
        lines
            .filter(|(_, line)| !line.is_empty() && !line.starts_with(['#', '/']))
            .map(rule)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl Rules {
    pub(super) fn allows(&self, verb: &str, from: &str, group: &GroupName, signer: &Signer) -> bool {
        let address = Author::canonical(from.as_bytes()).address;
        let fits = |patterns: &str, text: &str| {
            patterns.split('|').any(|pattern| glob_matches(pattern.as_bytes(), text.as_bytes()))
        };
        let last = self.0.iter().rfind(|rule| {
            [verb, "all"].contains(&&*rule.verb) && fits(&rule.from, &address) && fits(&rule.groups, group.as_str())
        });
        last.and_then(|rule| rule.signer.as_ref()).is_some_and(|name| signer.is(name))
    }
}
