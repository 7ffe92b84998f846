//! INN's `control.ctl`: lines of `message:from:newsgroups:action`, of which the last that matches decides.

use std::str::FromStr;

use compeer_protocol::{GroupName, article::Author, glob_matches};

use super::gpgv::Signer;

const MAX_BYTES: usize = 1 << 20;

/// The rules of a `control.ctl` file. Only a rule with the action `verify-NAME` allows anything.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rules(Vec<Rule>);

#[derive(Debug, Clone, PartialEq)]
struct Rule {
    verb: String,
    /// Patterns for the sender's address, with `|` between them.
    from: String,
    /// Patterns for the group's name, with `|` between them.
    groups: String,
    signer: Option<String>,
}

impl FromStr for Rules {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err("it is over 1 MiB".into());
        }
        let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.trim().split('\r'));
        let mut rules = Vec::new();
        for (number, line) in (1..).zip(lines) {
            // Lines that start with a slash are INN's own settings.
            if line.is_empty() || line.starts_with(['#', '/']) {
                continue;
            }
            let rule =
                Rule::parse(line).ok_or_else(|| format!("line {number} is not message:from:newsgroups:action"))?;
            rules.push(rule);
        }
        Ok(Self(rules))
    }
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let fields: Vec<_> = line.split(':').map(str::trim).collect();
        let [verb, from, groups, action] = fields[..] else { return None };
        if verb.is_empty() || action.contains(char::is_whitespace) {
            return None;
        }
        // An action may end in `=LOGFILE`, which only INN has a use for.
        let signer = action.split('=').next()?.strip_prefix("verify-").map(String::from);
        Some(Self { verb: verb.to_ascii_lowercase(), from: from.to_lowercase(), groups: groups.into(), signer })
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
