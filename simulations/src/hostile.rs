//! Writes the articles of a hostile sender: forgeries, rival copies, and junk that is meant to exhaust a node.

use compeer_protocol::{Article, GroupName, Time};

/// The Cancel-Lock that a forger puts on a forgery. It is the hash of `KEY`.
const LOCK: &str = "sha256:xxH6/M0wilw46L/RrRImE24X/b2lBgah9sYINwigRPk=";
const KEY: &str = "sha256:c2VzYW1l";
/// The length of an overlong header. It is more than any key of an index can hold.
const LONG_BYTES: usize = 70_000;
const LONG_HEADERS: [&str; 7] =
    ["Cancel-Lock", "Cancel-Key", "From", "Subject", "References", "Injection-Info", "Supersedes"];

fn article_with(headers: &str, groups: &str, time: Time) -> Article {
    let text = format!(
        "{headers}Path: made-up.example!not-for-mail\nFrom: Forger <forger@hostile.example>\nNewsgroups: {groups}\n\
         Subject: Nothing\nDate: {}\n\nNothing.\n",
        time.to_header()
    );
    Article::parse(text.into_bytes()).expect("made-up articles are sound")
}

/// Returns an article with other text under the real article's Message-ID, and the cancel with which the forger later
/// withdraws it.
pub(crate) fn forgery(real: &Article, number: usize) -> (Article, Article) {
    let groups = real.groups().iter().map(GroupName::as_str).collect::<Vec<_>>().join(",");
    let id = real.id();
    let time = real.time().unwrap_or_default();
    let forged_headers = format!("Message-ID: {id}\nCancel-Lock: {LOCK}\n");
    let cancel_headers =
        format!("Message-ID: <cancel{number}@hostile.example>\nControl: cancel {id}\nCancel-Key: {KEY}\n");
    (article_with(&forged_headers, &groups, time), article_with(&cancel_headers, &groups, time))
}

/// Returns another text under the real article's Message-ID, and whether it is only masked. Depending on `number`, it
/// has the author's address masked, has spam appended, or is spam in another group and year.
pub(crate) fn rival(real: &Article, number: usize, group: &GroupName) -> (Article, bool) {
    let text = String::from_utf8_lossy(real.bytes());
    let parse = |text: String| Article::parse(text.into_bytes()).expect("made-up articles are sound");
    let author_at = text.find("\nFrom: ").and_then(|start| Some(start + text[start..].find('@')?));
    match (number % 3, author_at) {
        (0, Some(at)) if text[..at].ends_with(|c: char| c.is_ascii_alphanumeric()) => {
            (parse(format!("{}...{}", &text[..at - 1], &text[at..])), true)
        }
        (1, _) => (article_with(&format!("Message-ID: {}\n", real.id()), group.as_str(), Time(number as i64)), false),
        _ => (parse(format!("{text}Only {number} left: http://shop.example/\r\n")), false),
    }
}

/// Returns an article of junk. Depending on `number`, it has a very long header, is cross-posted to 500 new groups, or
/// has many keys to cancel an article that does not exist.
pub(crate) fn junk(number: usize, group: &GroupName, time: Time) -> Article {
    let id = format!("Message-ID: <junk{number}@hostile.example>\n");
    match number % 3 {
        0 => {
            let name = LONG_HEADERS[number / 3 % LONG_HEADERS.len()];
            article_with(&format!("{id}{name}: sha256:{}\n", "A".repeat(LONG_BYTES)), group.as_str(), time)
        }
        1 => {
            let groups: Vec<_> = (0..500).map(|n| format!("hostile.n{number}.g{n}")).collect();
            article_with(&id, &groups.join(","), time)
        }
        _ => {
            let keys: String = (0..20).map(|n| format!(" sha256:key{n}")).collect();
            let headers = format!("{id}Control: cancel <absent{number}@hostile.example>\nCancel-Key:{keys}\n");
            article_with(&headers, group.as_str(), time)
        }
    }
}
