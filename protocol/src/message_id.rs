use std::{fmt, str::FromStr};

use crate::{ContentHash, InvalidValue, Key};

/// A Message-ID with its angle brackets, as NNTP can carry it (RFC 3977 section 3.6).
///
/// That is wider than what a new post may use: archives hold ids with no `@`, or with two.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(Box<str>);

impl MessageId {
    const MAX_BYTES: usize = 250;

    /// Reads exactly one id.
    pub fn from_bytes(text: &[u8]) -> Option<Self> {
        Self::spelled_by(text).map(|id| Self(id.into()))
    }

    pub(crate) fn spelled_by(text: &[u8]) -> Option<&str> {
        let inner = text.strip_prefix(b"<")?.strip_suffix(b">")?;
        let valid = !inner.is_empty()
            && text.len() <= Self::MAX_BYTES
            && inner.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'>');
        str::from_utf8(text).ok().filter(|_| valid)
    }

    /// The id in a `Message-ID` header, which may have lost its brackets or gained a suffix such as `#1/1`.
    pub(crate) fn from_header(value: &[u8]) -> Option<Self> {
        match memchr::memchr(b'<', value) {
            Some(start) => {
                let length = memchr::memchr(b'>', &value[start..])?;
                Self::from_bytes(&value[start..=start + length])
            }
            None if value.contains(&b'@') => Self::from_bytes(&[b"<", value, b">"].concat()),
            None => None,
        }
    }

    /// The ids that are whole in a header such as `References`.
    pub fn all_in(value: &[u8]) -> impl DoubleEndedIterator<Item = &str> {
        value
            .split_inclusive(|&byte| byte == b'>')
            .filter_map(|piece| Self::spelled_by(&piece[memchr::memrchr(b'<', piece)?..]))
    }

    /// The id that every node gives to an article that has none.
    pub(crate) fn derived_from(content: &ContentHash) -> Self {
        Self(format!("<{}@derived.compeer.invalid>", &content.to_string()[..32]).into())
    }

    /// The key under which the article is held.
    pub fn key(&self) -> Key {
        Key::from(*blake3::hash(self.0.as_bytes()).as_bytes())
    }

    /// The id, brackets included.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for MessageId {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::from_bytes(text.as_bytes())
            .ok_or_else(|| InvalidValue::new(text, "a Message-ID such as <1@host.example>"))
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(MessageId);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn archive_ids_are_kept() {
        for (header, id) in [
            ("<bnews.site.12>", Some("<bnews.site.12>")),
            ("<a@b@c>", Some("<a@b@c>")),
            ("<x@y.example>#1/1", Some("<x@y.example>")),
            ("x@y.example", Some("<x@y.example>")),
            ("<two words@y.example>", None),
            ("<cut@off", None),
            ("<>", None),
            ("none", None),
        ] {
            assert_eq!(MessageId::from_header(header.as_bytes()).as_ref().map(MessageId::as_str), id, "{header}");
        }
    }

    #[test]
    fn references_yield_the_whole_ids() {
        let ids: Vec<_> = MessageId::all_in(b"<a@x>,<b@x>#1/1 <cut@o <c@x> ff> <d@").collect();
        assert_eq!(ids, ["<a@x>", "<b@x>", "<c@x>"]);
    }

    #[test]
    fn the_longest_id_has_250_bytes() {
        assert!(format!("<{}>", "a".repeat(248)).parse::<MessageId>().is_ok());
        assert!(format!("<{}>", "a".repeat(249)).parse::<MessageId>().is_err());
    }
}
