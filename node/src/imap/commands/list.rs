//! `LIST` and `LSUB`, which show the groups as a tree of folders.

use std::collections::BTreeMap;

use imap_codec::imap_types::mailbox::{ListMailbox, Mailbox as MailboxName};

use crate::imap::{
    mailbox::{group_name, mailbox_name, name_bytes},
    reply::{Output, Refusal, Result},
    session::Session,
};
use crate::service::reading::lists::FOLLOWED_GROUPS;

const MAX_PATTERN_BYTES: usize = 1000;

pub(super) fn list(
    session: &Session,
    reference: &MailboxName<'_>,
    wildcard: &ListMailbox<'_>,
    out: &mut Vec<u8>,
) -> Result {
    let groups = session.reader.view.groups();
    let names = groups.iter().map(|group| group.name.as_str());
    write_folders("LIST", names, &pattern(reference, wildcard)?, out);
    Ok(())
}

pub(super) fn lsub(
    session: &Session,
    reference: &MailboxName<'_>,
    wildcard: &ListMailbox<'_>,
    out: &mut Vec<u8>,
) -> Result {
    let subscriptions = FOLLOWED_GROUPS.of(&session.account)?;
    let names =
        subscriptions.iter().map(|group| group.as_str()).filter(|name| session.reader.view.group(name).is_some());
    write_folders("LSUB", names, &pattern(reference, wildcard)?, out);
    Ok(())
}

/// Joins a command's two arguments into one pattern for group names. An empty wildcard gives an empty pattern.
fn pattern(reference: &MailboxName<'_>, wildcard: &ListMailbox<'_>) -> Result<String> {
    let wildcard: &[u8] = match wildcard {
        ListMailbox::Token(token) => token.as_ref(),
        ListMailbox::String(string) => string.as_ref(),
    };
    if wildcard.is_empty() {
        return Ok(String::new());
    }
    let pattern = group_name(&[name_bytes(reference), wildcard].concat());
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(Refusal("NO [LIMIT] The pattern is too long"));
    }
    Ok(pattern)
}

/// A group, or a level of the hierarchy above one, or both.
#[derive(Default)]
struct Folder {
    is_group: bool,
    has_children: bool,
}

fn write_folders<'a>(verb: &str, groups: impl Iterator<Item = &'a str>, pattern: &str, out: &mut Vec<u8>) {
    // An empty pattern asks only which character separates the levels.
    if pattern.is_empty() {
        out.line(format_args!("* {verb} (\\Noselect) \".\" \"\""));
        return;
    }
    if matches(pattern.to_ascii_uppercase().as_bytes(), b"INBOX") {
        out.line(format_args!("* {verb} (\\Noinferiors) \".\" INBOX"));
    }
    let is_list = verb == "LIST";
    // LSUB names a level above a subscription only if the pattern ends in `%` (RFC 3501 section 6.3.9).
    let shows_levels = is_list || pattern.ends_with('%');
    for (name, folder) in folders_of(groups) {
        let is_shown = folder.is_group || shows_levels;
        if !is_shown || !matches(pattern.as_bytes(), name.as_bytes()) {
            continue;
        }
        let selectability = if folder.is_group { None } else { Some("\\Noselect") };
        let children = match (is_list, folder.has_children) {
            (false, _) => None,
            (true, true) => Some("\\HasChildren"),
            (true, false) => Some("\\HasNoChildren"),
        };
        out.put(format_args!("* {verb} "));
        out.list([selectability, children].into_iter().flatten(), Vec::put);
        out.put(" \".\" ");
        out.string(mailbox_name(name));
        out.line("");
    }
}

fn folders_of<'a>(groups: impl Iterator<Item = &'a str>) -> BTreeMap<&'a str, Folder> {
    let mut folders = BTreeMap::<_, Folder>::new();
    for name in groups.filter(|name| !name.eq_ignore_ascii_case("INBOX")) {
        folders.entry(name).or_default().is_group = true;
        for (dot, _) in name.match_indices('.') {
            folders.entry(&name[..dot]).or_default().has_children = true;
        }
    }
    folders
}

/// Whether a name matches a pattern, in which `*` stands for anything and `%` for anything without a dot.
fn matches(pattern: &[u8], name: &[u8]) -> bool {
    // `matched[n]` says whether the pattern so far matches the first `n` bytes of the name.
    let mut matched = vec![false; name.len() + 1];
    matched[0] = true;
    for &symbol in pattern {
        if symbol == b'*' || symbol == b'%' {
            for at in 0..name.len() {
                matched[at + 1] |= matched[at] && (symbol == b'*' || name[at] != b'.');
            }
        } else {
            for at in (0..name.len()).rev() {
                matched[at + 1] = matched[at] && name[at] == symbol;
            }
            matched[0] = false;
        }
    }
    matched[name.len()]
}
