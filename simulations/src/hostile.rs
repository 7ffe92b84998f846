//! The articles of a sender who means harm.

use compeer_protocol::{Article, GroupName, Time};

/// The lock is the key's hash.
const LOCK: &str = "sha256:xxH6/M0wilw46L/RrRImE24X/b2lBgah9sYINwigRPk=";
const KEY: &str = "sha256:c2VzYW1l";
/// Longer than any key of an index can be.
const LONG_BYTES: usize = 70_000;
const LONG_HEADERS: [&str; 7] =
    ["Cancel-Lock", "Cancel-Key", "From", "Subject", "References", "Injection-Info", "Supersedes"];

fn written(headers: &str, groups: &str, time: Time) -> Article {
    let text = format!(
        "{headers}Path: made-up.example!not-for-mail\nFrom: Forger <forger@hostile.example>\nNewsgroups: {groups}\n\
         Subject: Nothing\nDate: {}\n\nNothing.\n",
        time.to_header()
    );
    Article::parse(text.into_bytes()).expect("made-up articles are sound")
}

/// Other text under an article's Message-ID, and the cancel with which the forger withdraws it.
pub(crate) fn forgery(real: &Article, number: usize) -> (Article, Article) {
    let groups = real.groups().iter().map(GroupName::as_str).collect::<Vec<_>>().join(",");
    let (id, time) = (real.id(), real.time().unwrap_or_default());
    let cancel = format!("Message-ID: <cancel{number}@hostile.example>\nControl: cancel {id}\nCancel-Key: {KEY}\n");
    (written(&format!("Message-ID: {id}\nCancel-Lock: {LOCK}\n"), &groups, time), written(&cancel, &groups, time))
}

/// By turns: a very long header, a cross-post to 500 new groups, and a cancel of nothing with many keys.
pub(crate) fn junk(number: usize, group: &GroupName, time: Time) -> Article {
    let id = format!("Message-ID: <junk{number}@hostile.example>\n");
    match number % 3 {
        0 => {
            let name = LONG_HEADERS[number / 3 % LONG_HEADERS.len()];
            written(&format!("{id}{name}: sha256:{}\n", "A".repeat(LONG_BYTES)), group.as_str(), time)
        }
        1 => {
            let groups: Vec<_> = (0..500).map(|n| format!("hostile.n{number}.g{n}")).collect();
            written(&id, &groups.join(","), time)
        }
        _ => {
            let keys: String = (0..20).map(|n| format!(" sha256:key{n}")).collect();
            let headers = format!("{id}Control: cancel <absent{number}@hostile.example>\nCancel-Key:{keys}\n");
            written(&headers, group.as_str(), time)
        }
    }
}
