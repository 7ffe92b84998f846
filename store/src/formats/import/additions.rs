//! The headers that an import adds to a message. They are the same on every node, and say that they were added.

use compeer_protocol::{GroupName, Time, article::Head};

/// Whether a text is a message that lacks only `Newsgroups` to be an article.
pub(super) fn is_mail(head: &Head<'_>) -> bool {
    let has = |name| head.get(name).is_some();
    !has("Newsgroups") && has("From") && (has("Message-ID") || has("Date") || has("Subject"))
}

pub(super) fn with_group(message: &[u8], group: &GroupName) -> Vec<u8> {
    [format!("Newsgroups: {group}\r\nX-Compeer-Added: Newsgroups\r\n").as_bytes(), message].concat()
}

/// The time goes into `Received`, since copies that differ only in that header count as the same text.
pub(super) fn with_envelope_time(message: &[u8], time: Time) -> Vec<u8> {
    let header = format!("Received: by compeer.invalid (added on import, from the mbox); {}\r\n", time.to_header());
    [header.as_bytes(), message].concat()
}
