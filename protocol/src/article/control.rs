//! Parses control messages, which ask a server to change its groups (RFC 5537 section 5.2), and NoCeM notices, which
//! ask it to hide articles. Nothing here checks a signature.

use std::collections::BTreeMap;

use data_encoding::BASE64;

use super::head::Head;
use crate::{group::GroupName, message_id::MessageId};

/// The longest list of header names that an `X-PGP-Sig` header may have.
const MAX_SIGNED_NAMES_BYTES: usize = 200;

/// The change to a server's list of groups that a control message asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum GroupOrder {
    /// `newgroup` asks to create a group, or to change its description or moderation.
    New(GroupName, Described),
    /// `rmgroup` asks to remove a group.
    Remove(GroupName),
    /// `checkgroups` asks to have exactly these groups within a scope. The scope is a list of hierarchies, in which a
    /// `!` excludes one: see [`is_in_scope`].
    Check(Vec<String>, BTreeMap<GroupName, Described>),
}

/// What a control message says about a group.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Described {
    /// The group's description. It is empty if the message gives none.
    pub description: String,
    /// Whether posts to the group need a moderator's approval.
    pub is_moderated: bool,
}

impl GroupOrder {
    /// Parses a `newgroup`, `rmgroup` or `checkgroups` message. Returns `None` for any other article.
    pub fn of(head: &Head<'_>) -> Option<Self> {
        let control = String::from_utf8_lossy(head.get("Control")?);
        let body = String::from_utf8_lossy(head.body());
        let words: Vec<_> = control.split_whitespace().collect();
        let (verb, arguments) = words.split_first()?;
        match (verb.to_ascii_lowercase().as_str(), arguments) {
            ("newgroup", [name]) => Self::parse_newgroup(name, false, &body),
            ("newgroup", [name, "moderated"]) => Self::parse_newgroup(name, true, &body),
            ("rmgroup", [name]) => name.parse().ok().map(Self::Remove),
            ("checkgroups", _) => Self::parse_checkgroups(arguments, &body),
            _ => None,
        }
    }

    fn parse_newgroup(name: &str, is_moderated: bool, body: &str) -> Option<Self> {
        let name = name.parse().ok()?;
        let lines = body.lines().skip_while(|line| !line.starts_with("For your newsgroups file:"));
        let own_line = lines.filter_map(parse_group_line).find(|(group, _)| *group == name);
        let description = own_line.map(|(_, described)| described.description).unwrap_or_default();
        Some(Self::New(name, Described { description, is_moderated }))
    }

    fn parse_checkgroups(arguments: &[&str], body: &str) -> Option<Self> {
        let groups: BTreeMap<_, _> =
            body.lines().filter_map(parse_group_line).filter(|(name, _)| name.as_str().contains('.')).collect();
        // A message that lists no group is more likely to be garbled than to mean that all should be removed.
        if groups.is_empty() {
            return None;
        }
        // An argument that starts with `#` is the message's serial number.
        let mut scope: Vec<_> =
            arguments.iter().filter(|word| !word.starts_with('#')).map(|&word| word.to_owned()).collect();
        if scope.is_empty() {
            let top_hierarchies = groups.keys().filter_map(|name| name.as_str().split('.').next());
            scope.extend(top_hierarchies.map(String::from));
            scope.dedup();
        }
        Some(Self::Check(scope, groups))
    }

    /// Returns the name of this kind of control message, as INN's `control.ctl` file spells it.
    pub fn verb(&self) -> &'static str {
        match self {
            Self::New(..) => "newgroup",
            Self::Remove(_) => "rmgroup",
            Self::Check(..) => "checkgroups",
        }
    }
}

/// Returns whether a group is in the scope of a `checkgroups` message. Of the hierarchies in the scope that contain the
/// group, the narrowest decides.
pub fn is_in_scope(scope: &[String], group: &GroupName) -> bool {
    let contains_group = |hierarchy: &&String| {
        let rest = group.as_str().strip_prefix(hierarchy.trim_start_matches('!'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    };
    let narrowest = scope.iter().filter(contains_group).max_by_key(|hierarchy| hierarchy.len());
    narrowest.is_some_and(|hierarchy| !hierarchy.starts_with('!'))
}

/// Parses a line that has a group's name, and then perhaps its description.
fn parse_group_line(line: &str) -> Option<(GroupName, Described)> {
    let (name, description) = line.split_once(['\t', ' ']).unwrap_or((line, ""));
    let description = description.trim();
    let is_moderated = description.ends_with("(Moderated)");
    Some((name.parse().ok()?, Described { description: description.into(), is_moderated }))
}

/// Returns the text that an `X-PGP-Sig` header signs, built as INN's `pgpverify` builds it, and the signature.
///
/// Returns `None` unless the signature covers `Control`, which says what is asked, and `Message-ID`, by which a replayed
/// message is recognised. It also returns `None` if a signed header occurs twice.
pub fn signed_parts(head: &Head<'_>) -> Option<(Vec<u8>, Vec<u8>)> {
    // The header has PGP's version, the names of the signed headers, the lines of the signature, and a checksum.
    let mut words = str::from_utf8(head.get("X-PGP-Sig")?).ok()?.split_whitespace();
    let _version = words.next()?;
    let names = words.next()?;
    let is_checksum = |word: &str| word.starts_with('=') && word.len() >= 5;
    let encoded_signature: String = words.take_while(|word| !is_checksum(word)).collect();
    let signature = BASE64.decode(encoded_signature.as_bytes()).ok()?;

    let is_signed = |needed| names.split(',').any(|name| name.eq_ignore_ascii_case(needed));
    if names.len() > MAX_SIGNED_NAMES_BYTES || !is_signed("Control") || !is_signed("Message-ID") {
        return None;
    }
    let mut text = format!("X-Signed-Headers: {names}\n").into_bytes();
    for name in names.split(',') {
        if head.fields().iter().filter(|field| field.is(name)).count() > 1 {
            return None;
        }
        text.extend([name.as_bytes(), b": ", head.get(name).unwrap_or_default(), b"\n"].concat());
    }
    text.push(b'\n');
    text.extend_from_slice(head.body());
    Some((with_trimmed_lines(&text), signature))
}

/// Returns the text with every line ending in LF, and without white space at the end of any line.
fn with_trimmed_lines(text: &[u8]) -> Vec<u8> {
    let mut trimmed = Vec::with_capacity(text.len());
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        trimmed.extend_from_slice(line.trim_ascii_end());
        trimmed.push(b'\n');
    }
    trimmed
}

/// A NoCeM notice: a third party's request to hide some articles.
#[derive(Debug, PartialEq, Eq)]
pub struct Nocem {
    /// The issuer that the notice names, in lower case.
    pub issuer: String,
    /// The reason for hiding the articles, such as `spam`.
    pub kind: String,
    /// The articles to be hidden.
    pub targets: Vec<MessageId>,
}

impl Nocem {
    const START: &str = "@BEGIN NCM HEADERS";

    /// Returns whether an article's body may hold a NoCeM notice, and so is worth checking for a signature.
    pub fn may_be_in(body: &[u8]) -> bool {
        memchr::memmem::find(body, Self::START.as_bytes()).is_some()
    }

    /// Parses a notice that asks to hide articles. Pass only text that the notice's signature covers.
    pub fn parse(text: &str) -> Option<Self> {
        let (head, rest) = text.split_once(Self::START)?.1.split_once("@BEGIN NCM BODY")?;
        let value = |wanted: &str| {
            let mut fields = head.lines().filter_map(|line| line.split_once(':'));
            let (_, value) = fields.find(|(name, _)| name.eq_ignore_ascii_case(wanted))?;
            Some(value.trim().to_ascii_lowercase())
        };
        let lines = rest.split_once("@END NCM BODY")?.0.lines();
        let targets = lines.filter_map(|line| line.split(['\t', ' ']).next()?.parse().ok()).collect();
        if !value("Version")?.starts_with("0.9") || value("Action")? != "hide" {
            return None;
        }
        Some(Self { issuer: value("Issuer")?, kind: value("Type")?, targets })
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
