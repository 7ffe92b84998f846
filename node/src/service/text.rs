//! Wording and escaping that the log, the command line and the web reader share.

use compeer_peering::nntp::{Shortfall, Shortfalls};
use indicatif::HumanCount;
use serde::Serialize;

/// Gives a count with its noun, such as "1 article" or "2,000 articles".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", HumanCount(count))
}

/// Names the groups that a pull failed in, as in "could not read 2 groups: a.b (cause), a.c (cause)".
pub(crate) fn failed_groups(shortfalls: &Shortfalls) -> String {
    let mut named: Vec<_> =
        shortfalls.first_failed.iter().map(|Shortfall { name, cause }| format!("{name} ({cause})")).collect();
    if shortfalls.groups_failed > named.len() as u64 {
        named.push("and more".into());
    }
    format!("could not read {}: {}", counted(shortfalls.groups_failed, "group"), named.join(", "))
}

/// Tells whether a character is a control character, or reverses the direction of the text after it.
pub(crate) fn is_commanding(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes JSON that is safe to display. JSON's own rules escape only the control characters of ASCII.
pub(crate) fn harmless_json(value: &impl Serialize) -> serde_json::Result<String> {
    let mut json = String::new();
    for c in serde_json::to_string(value)?.chars() {
        if is_commanding(c) {
            json += &format!("\\u{:04x}", c as u32);
        } else {
            json.push(c);
        }
    }
    Ok(json)
}
