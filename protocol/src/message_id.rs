//! Message-IDs: checking them, finding them in headers, and hashing them to keys.

use std::{fmt, str::FromStr};

use crate::{
    key::{ContentHash, Key},
    scan::has_byte,
    value::{InvalidValue, serde_as_text},
};

/// A Message-ID with its angle brackets, in any form that NNTP can carry (RFC 3977 section 3.6).
///
/// NNTP allows more forms than a new post may use. Archives need them, because they hold ids with no `@`, or with two.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId(Box<str>);

impl MessageId {
    const MAX_BYTES: usize = 250;

    /// Parses bytes that are exactly one Message-ID.
    pub fn from_bytes(text: &[u8]) -> Option<Self> {
        Self::validate(text).map(|id| Self(id.into()))
    }

    /// Returns the bytes as text, without copying them, if they are exactly one Message-ID.
    pub(crate) fn validate(text: &[u8]) -> Option<&str> {
        if Self::is_valid(text) { str::from_utf8(text).ok() } else { None }
    }

    fn is_valid(text: &[u8]) -> bool {
        let [b'<', inner @ .., b'>'] = text else { return false };
        !inner.is_empty()
            && text.len() <= Self::MAX_BYTES
            && !has_byte(inner, |byte| !byte.is_ascii_graphic() | (byte == b'>'))
    }

    /// Returns whether a text has nothing but Message-IDs, with white space between them.
    pub(crate) fn is_list(text: &[u8]) -> bool {
        let mut rest = text.trim_ascii_start();
        while let Some(end) = memchr::memchr(b'>', rest) {
            let (id, after) = rest.split_at(end + 1);
            if !Self::is_valid(id) || after.first().is_some_and(|byte| !byte.is_ascii_whitespace()) {
                return false;
            }
            rest = after.trim_ascii_start();
        }
        rest.is_empty()
    }

    /// Finds the id in a `Message-ID` header, where it may have lost its brackets or gained a suffix such as `#1/1`.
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

    /// Iterates over the Message-IDs in a header such as `References`, and skips any that are damaged or cut off.
    pub fn all_in(value: &[u8]) -> impl DoubleEndedIterator<Item = &str> {
        value
            .split_inclusive(|&byte| byte == b'>')
            .filter_map(|piece| Self::validate(&piece[memchr::memrchr(b'<', piece)?..]))
    }

    /// Makes a Message-ID for an article that has none. It depends only on the content, so every node makes the same
    /// one.
    pub(crate) fn derived_from(content: &ContentHash) -> Self {
        Self(format!("<{}@derived.compeer.invalid>", &content.to_string()[..32]).into())
    }

    /// Returns the key under which the article with this id is stored.
    pub fn key(&self) -> Key {
        Key::from(*blake3::hash(self.0.as_bytes()).as_bytes())
    }

    /// Returns the id as text, with its angle brackets.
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
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]
        #[test]
        fn a_list_is_a_text_whose_every_word_is_an_id(text in "(<a>|<a>|<|>|b|é| | |\r\n\t){0,6}") {
            let are_all_ids = text.split_ascii_whitespace().all(|word| word.parse::<MessageId>().is_ok());
            prop_assert_eq!(MessageId::is_list(text.as_bytes()), are_all_ids);
        }
    }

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
