//! The limits on an article's size, which depend on its groups.

use super::{head::Head, newsgroups::valid_groups};
use crate::{group::GroupName, wildmat::Wildmat};

/// How large an article may be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SizeLimits {
    /// The size that an article may have in any group.
    pub text_bytes: usize,
    /// The size that an article may have if all its groups are data groups.
    pub data_bytes: usize,
    /// The groups that carry data files, and so allow `data_bytes`.
    pub data_groups: Wildmat,
}

impl SizeLimits {
    /// Makes limits that are the same in every group.
    pub fn flat(bytes: usize) -> Self {
        Self { text_bytes: bytes, data_bytes: bytes, data_groups: Wildmat::default() }
    }

    /// Returns the size that no article may exceed, whatever its groups.
    pub fn largest(&self) -> usize {
        self.text_bytes.max(self.data_bytes)
    }

    /// Returns the limit for an article that is posted to these groups.
    pub fn in_groups(&self, groups: &[GroupName]) -> usize {
        if groups.iter().all(|group| self.data_groups.matches(group)) { self.largest() } else { self.text_bytes }
    }

    /// Returns the limit for an article, given enough of its start to include the `Newsgroups` header.
    pub fn of(&self, start: &[u8]) -> usize {
        let groups = Head::parse(start).get("Newsgroups").and_then(|names| valid_groups(names).ok());
        groups.map_or(self.text_bytes, |groups| self.in_groups(&groups))
    }
}
