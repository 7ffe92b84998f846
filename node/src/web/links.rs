//! Makes the addresses that pages link to.

use compeer_protocol::{AuthorId, MessageId, pyramid::Period};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@').remove(b'$').remove(b'+');

/// Makes the address `/KIND/NAME`, with the name escaped.
pub(super) fn named(kind: &str, name: &str) -> String {
    format!("/{kind}/{}", utf8_percent_encode(name, ESCAPED))
}

/// Makes the address `/KIND/ID`, in which the Message-ID normally has no angle brackets.
pub(super) fn article(kind: &str, id: &MessageId) -> String {
    let inner = &id.as_str()[1..id.as_str().len() - 1];
    // An id of nothing but dots keeps its brackets, since a browser would take `..` for the parent directory.
    named(kind, if inner.trim_matches('.').is_empty() { id.as_str() } else { inner })
}

/// Makes an article's `news:` URI (RFC 5538).
pub(super) fn news(id: &MessageId) -> String {
    article("", id).replacen("//", "news:", 1)
}

/// The HTML id that an article has on its thread's page.
pub(super) fn anchor(id: &MessageId) -> String {
    format!("a{}", &id.key().to_string()[..12])
}

pub(super) fn in_thread(id: &MessageId) -> String {
    format!("{}#{}", article("thread", id), anchor(id))
}

/// Leads to the first unread article of an article's thread.
pub(super) fn first_unread(id: &MessageId) -> String {
    format!("{}?at=unread#unread", article("thread", id))
}

pub(super) fn author(id: AuthorId) -> String {
    format!("/author/{id}")
}

pub(super) fn group(name: &str, period: Period) -> String {
    with_fields(&named("group", name), [("period", &*period.to_string())])
}

/// Adds fields to an address's query string. Fields with an empty value are left out.
pub(super) fn with_fields<'a>(address: &str, fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let fields = fields.into_iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    if query.is_empty() {
        return address.into();
    }
    let (address, fragment) = address.split_at(address.find('#').unwrap_or(address.len()));
    let separator = if address.contains('?') { '&' } else { '?' };
    format!("{address}{separator}{query}{fragment}")
}

/// Returns `path`, or `/` if a browser might take the path for the address of another site.
pub(super) fn local(path: &str) -> &str {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && path.starts_with('/') && !path.starts_with("//") { path } else { "/" }
}
