//! Tells a mail server's refusal of one message from a refusal that would hit every message.

/// These words in a 552 without an enhanced status code mean a full mailbox, and not a message that is too large.
const WORDS_FOR_FULL: [&str; 4] = ["full", "quota", "storage", "space"];

/// Whether the server finds this message too large, or cannot take its content (RFC 3463). Other refusals, such as of
/// a login or for a full mailbox, would hit every article, and somebody can mend them.
pub(super) fn is_about_the_message(code: &str, reply: &str) -> bool {
    let reply = reply.to_ascii_lowercase();
    let mut words = reply.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    match words.find_map(enhanced_status) {
        // The message is too long for the mailbox or for the system, or its content is refused.
        Some((2, 3) | (3, 4) | (6, _)) => true,
        // The mailbox or the system is full, or there are too many recipients.
        Some((2, 2) | (3, 1) | (5, 3)) => false,
        _ => code == "552" && !WORDS_FOR_FULL.iter().any(|word| reply.contains(word)),
    }
}

/// The subject and detail of a permanent failure, such as `5.2.2`.
fn enhanced_status(word: &str) -> Option<(u16, u16)> {
    let (subject, detail) = word.strip_prefix("5.")?.split_once('.')?;
    Some((subject.parse().ok()?, detail.parse().ok()?))
}
