//! Messages that ask a server to change its groups (RFC 5537 section 5.2), and NoCeM notices. Nothing here checks a signature.

use std::collections::BTreeMap;

use data_encoding::BASE64;

use super::Head;
use crate::{GroupName, MessageId};

/// What a control message asks.
#[derive(Debug, PartialEq, Eq)]
pub enum GroupOrder {
    /// Make a group, or change it.
    New(GroupName, Described),
    /// Remove one.
    Remove(GroupName),
    /// Have just these within a scope: hierarchies, of which those with `!` are left out.
    Check(Vec<String>, BTreeMap<GroupName, Described>),
}

/// What is said of a group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Described {
    /// Empty if none is given.
    pub description: String,
    /// Whether posts need approval.
    pub is_moderated: bool,
}

impl GroupOrder {
    /// None for any other article.
    pub fn of(head: &Head<'_>) -> Option<Self> {
        let (control, body) = (String::from_utf8_lossy(head.get("Control")?), String::from_utf8_lossy(head.body()));
        let words: Vec<_> = control.split_whitespace().collect();
        match (words.first()?.to_ascii_lowercase().as_str(), &words[1..]) {
            ("newgroup", [name, flag @ ..]) if matches!(flag, [] | ["moderated"]) => {
                let name = name.parse().ok()?;
                let lines = body.lines().skip_while(|line| !line.starts_with("For your newsgroups file:"));
                let own = lines
                    .filter_map(described)
                    .find(|(named, _)| *named == name)
                    .unwrap_or_else(|| (name.clone(), Described::default()));
                Some(Self::New(name, Described { is_moderated: !flag.is_empty(), ..own.1 }))
            }
            ("rmgroup", [name]) => name.parse().ok().map(Self::Remove),
            ("checkgroups", arguments) => {
                let groups: BTreeMap<_, _> =
                    body.lines().filter_map(described).filter(|(name, _)| name.as_str().contains('.')).collect();
                let mut scope: Vec<_> =
                    arguments.iter().filter(|word| !word.starts_with('#')).map(|&word| word.to_owned()).collect();
                if scope.is_empty() {
                    scope.extend(groups.keys().filter_map(|name| name.as_str().split('.').next()).map(String::from));
                    scope.dedup();
                }
                // One that lists nothing is likelier garbled than meant.
                (!groups.is_empty()).then_some(Self::Check(scope, groups))
            }
            _ => None,
        }
    }

    /// As `control.ctl` names it.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::New(..) => "newgroup",
            Self::Remove(_) => "rmgroup",
            Self::Check(..) => "checkgroups",
        }
    }
}

/// Whether a group is in the scope of a checkgroups. The narrowest hierarchy that has it decides.
pub fn is_in_scope(scope: &[String], group: &GroupName) -> bool {
    let has = |name: &&String| {
        group
            .as_str()
            .strip_prefix(name.trim_start_matches('!'))
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    scope.iter().filter(has).max_by_key(|name| name.len()).is_some_and(|name| !name.starts_with('!'))
}

fn described(line: &str) -> Option<(GroupName, Described)> {
    let (name, description) = line.split_once(['\t', ' ']).unwrap_or((line, ""));
    let description = description.trim();
    Some((
        name.parse().ok()?,
        Described { is_moderated: description.ends_with("(Moderated)"), description: description.into() },
    ))
}

/// The text that an `X-PGP-Sig` header signs, as INN's `pgpverify` makes it, and the signature.
///
/// None unless it covers what is asked, and the id by which a repeat is known.
pub fn signed_parts(head: &Head<'_>) -> Option<(Vec<u8>, Vec<u8>)> {
    let mut words = str::from_utf8(head.get("X-PGP-Sig")?).ok()?.split_whitespace().skip(1);
    let names = words.next()?;
    let signature = BASE64
        .decode(words.take_while(|line| !line.starts_with('=') || line.len() < 5).collect::<String>().as_bytes())
        .ok()?;
    let is_covered = |needed| names.split(',').any(|name| name.eq_ignore_ascii_case(needed));
    let mut text = format!("X-Signed-Headers: {names}\n").into_bytes();
    for name in names.split(',') {
        let is_single =
            head.fields().iter().filter(|field| field.is(name)).count() <= 1 && names.len() <= MAX_SIGNED_NAMES_BYTES;
        is_single.then(|| text.extend([name.as_bytes(), b": ", head.get(name).unwrap_or_default(), b"\n"].concat()))?;
    }
    text.extend([b"\n", head.body()].concat());
    let lines = text.split_inclusive(|&byte| byte == b'\n').flat_map(|line| [line.trim_ascii_end(), b"\n"]);
    (is_covered("Control") && is_covered("Message-ID")).then(|| (lines.flatten().copied().collect(), signature))
}

const MAX_SIGNED_NAMES_BYTES: usize = 200;

/// A request to hide articles.
#[derive(Debug, PartialEq, Eq)]
pub struct Nocem {
    /// Who says so.
    pub issuer: String,
    /// Why, such as `spam`.
    pub kind: String,
    /// Which.
    pub targets: Vec<MessageId>,
}

impl Nocem {
    const START: &str = "@BEGIN NCM HEADERS";

    /// Whether a body is worth checking for a signature.
    pub fn may_be_in(body: &[u8]) -> bool {
        memchr::memmem::find(body, Self::START.as_bytes()).is_some()
    }

    /// From the text that a signature covers.
    pub fn parse(text: &str) -> Option<Self> {
        let (head, rest) = text.split_once(Self::START)?.1.split_once("@BEGIN NCM BODY")?;
        let value = |wanted: &str| {
            let mut fields = head.lines().filter_map(|line| line.split_once(':'));
            fields
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
                .map(|(_, value)| value.trim().to_ascii_lowercase())
        };
        let lines = rest.split_once("@END NCM BODY")?.0.lines();
        let targets = lines.filter_map(|line| line.split(['\t', ' ']).next()?.parse().ok()).collect();
        (value("Version")?.starts_with("0.9") && value("Action")? == "hide").then_some(Self {
            issuer: value("Issuer")?,
            kind: value("Type")?,
            targets,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_checkgroups_has_a_scope() {
        let scope_of = |control: &str| {
            let article = format!("Control: {control}\n\nde.a\tFirst. (Moderated)\nde.alt.b Second.\nat.c\n");
            let Some(GroupOrder::Check(scope, groups)) = GroupOrder::of(&Head::parse(article.as_bytes())) else {
                panic!()
            };
            assert_eq!(groups.values().map(|group| group.is_moderated).collect::<Vec<_>>(), [false, true, false]);
            ["de.x", "de.alt.x", "de.alter", "dex.y", "at.x"].map(|name| is_in_scope(&scope, &name.parse().unwrap()))
        };
        assert_eq!(scope_of("checkgroups de !de.alt #2009"), [true, false, true, false, false]);
        assert_eq!(scope_of("checkgroups"), [true, true, true, false, true]);
    }

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        #[test]
        fn only_a_single_signed_control_header_counts(text in "(Control: |X-PGP-Sig: 1 |Control,|Message-ID |AAAA |newgroup |checkgroups |a.b|é|\n| ){0,14}") {
            let head = Head::parse(text.as_bytes());
            prop_assert!(GroupOrder::of(&head).is_none() || head.get("Control").is_some());
            if let Some((signed, _)) = signed_parts(&head) {
                prop_assert!(head.fields().iter().filter(|field| field.is("Control")).count() <= 1 && signed.ends_with(b"\n"));
            }
        }
    }
}
