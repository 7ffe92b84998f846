//! The names of newsgroups and of servers, and the numbers of articles within a group.

use std::{borrow::Borrow, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::value::{InvalidValue, serde_as_text};

/// A newsgroup's name, by the grammar of RFC 5536 section 3.1.4.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupName(Box<str>);

impl GroupName {
    const MAX_BYTES: usize = 255;

    /// Parses bytes that are exactly one valid group name.
    pub fn from_bytes(text: &[u8]) -> Option<Self> {
        let is_component = |part: &[u8]| {
            !part.is_empty() && part.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-_".contains(byte))
        };
        let is_valid = text.len() <= Self::MAX_BYTES && text.split(|&byte| byte == b'.').all(is_component);
        if !is_valid {
            return None;
        }
        Some(Self(str::from_utf8(text).ok()?.into()))
    }

    /// Returns the group for articles that name no valid group, so that they are still numbered and synchronised.
    pub(crate) fn junk() -> Self {
        Self("junk".into())
    }

    /// Returns the group in which a control message is filed (RFC 5537 section 3.7).
    pub(crate) fn control(is_cancel: bool) -> Self {
        Self(if is_cancel { "control.cancel" } else { "control" }.into())
    }

    /// Returns the name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for GroupName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl FromStr for GroupName {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        Self::from_bytes(text.as_bytes()).ok_or_else(|| InvalidValue::new(text, "a group name such as comp.lang.lisp"))
    }
}

impl fmt::Display for GroupName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(GroupName);

/// An article's number in one group. Numbers start at 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ArticleNumber(pub u32);

impl ArticleNumber {
    /// The highest article number that NNTP allows (RFC 3977 section 6).
    pub const MAX: Self = Self(i32::MAX as u32);

    /// Returns whether this node may adopt this number, which another server gave to an article. Numbers in the upper
    /// half of the range are not adopted, so that no other server can use up a group's numbers.
    pub fn can_be_kept(self) -> bool {
        (1..Self::MAX.0 / 2).contains(&self.0)
    }

    /// Returns the number after this one.
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// Returns the number before this one.
    pub fn previous(self) -> Self {
        Self(self.0.saturating_sub(1))
    }
}

impl fmt::Display for ArticleNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A server's name in `Path` and `Xref`: the path-identity of RFC 5536 section 3.1.5.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PathName(Box<str>);

impl PathName {
    /// Returns the name as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for PathName {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let is_valid = text.len() <= 128
            && text.starts_with(|first: char| first.is_ascii_alphanumeric())
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
        if !is_valid {
            return Err(InvalidValue::new(text, "a host name such as news.example.org"));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for PathName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(PathName);
