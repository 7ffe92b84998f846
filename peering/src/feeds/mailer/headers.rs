//! The headers of a message that crosses between news and mail, in either direction.

/// Marks a message that has been through a gateway, so that it never crosses again.
pub(crate) const CROSSED: &str = "X-Compeer-Gateway";
/// Only these headers cross. The others either mean nothing on the other side, or would be obeyed there.
pub(crate) const KEPT_HEADERS: [&str; 14] = [
    "From",
    "Reply-To",
    "Subject",
    "Date",
    "Message-ID",
    "References",
    "Organization",
    "MIME-Version",
    "Content-Type",
    "Content-Transfer-Encoding",
    "Content-Disposition",
    "Content-Digest",
    "Archive",
    "X-No-Archive",
];
