//! The names of mailboxes, and `LIST` and `LSUB`.

use std::collections::BTreeMap;

use imap_codec::imap_types::mailbox::{ListMailbox, Mailbox};

use super::reply::{Output, Refusal, Result};

const MAX_PATTERN_BYTES: usize = 1000;

/// Names are ASCII, so all that IMAP's UTF-7 changes is `&`.
pub(super) fn group_name(mailbox: &[u8]) -> String {
    String::from_utf8_lossy(mailbox).replace("&-", "&")
}

pub(super) fn pattern(reference: &Mailbox<'_>, wildcard: &ListMailbox<'_>) -> Result<String> {
    let reference = if let Mailbox::Other(name) = reference { name.as_ref() } else { b"INBOX" };
    let wildcard = match wildcard {
        ListMailbox::Token(token) => token.as_ref(),
        ListMailbox::String(string) => string.as_ref(),
    };
    let whole = if wildcard.is_empty() { String::new() } else { group_name(&[reference, wildcard].concat()) };
    if whole.len() > MAX_PATTERN_BYTES { Err(Refusal("NO [LIMIT] The pattern is too long")) } else { Ok(whole) }
}

#[derive(Default)]
struct Folder {
    is_group: bool,
    has_children: bool,
}

pub(super) fn list<'a>(groups: impl Iterator<Item = &'a str>, pattern: &str, verb: &str, out: &mut Vec<u8>) {
    if pattern.is_empty() {
        return out.line(format_args!("* {verb} (\\Noselect) \".\" \"\""));
    }
    if matches(pattern.to_ascii_uppercase().as_bytes(), b"INBOX") {
        out.line(format_args!("* {verb} (\\Noinferiors) \".\" INBOX"));
    }
    let mut folders = BTreeMap::<_, Folder>::new();
    for name in groups.filter(|name| !name.eq_ignore_ascii_case("INBOX")) {
        folders.entry(name).or_default().is_group = true;
        name.match_indices('.').for_each(|(dot, _)| folders.entry(&name[..dot]).or_default().has_children = true);
    }
    // RFC 3501 section 6.3.9: LSUB names a level above a subscription only where `%` stops there.
    let (is_list, shows_levels) = (verb == "LIST", verb == "LIST" || pattern.ends_with('%'));
    for (name, Folder { is_group, has_children }) in folders {
        if (is_group || shows_levels) && matches(pattern.as_bytes(), name.as_bytes()) {
            let children = is_list.then_some(if has_children { "\\HasChildren" } else { "\\HasNoChildren" });
            out.put(format_args!("* {verb} "));
            out.list((!is_group).then_some("\\Noselect").into_iter().chain(children), Vec::put);
            out.put(" \".\" ");
            out.string(name.replace('&', "&-"));
            out.line("");
        }
    }
}

/// `*` stands for anything, and `%` for anything without a dot.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    // Whether the pattern so far matches the name up to each length.
    let mut reached = vec![false; name.len() + 1];
    reached[0] = true;
    for &sign in pattern {
        if b"*%".contains(&sign) {
            (0..name.len()).for_each(|at| reached[at + 1] |= reached[at] && (sign == b'*' || name[at] != b'.'));
        } else {
            (0..name.len()).rev().for_each(|at| reached[at + 1] = reached[at] && name[at] == sign);
            reached[0] = false;
        }
    }
    reached[name.len()]
}
