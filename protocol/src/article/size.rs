use super::{Head, valid_groups};
use crate::{GroupName, Wildmat};

/// How large an article may be.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SizeLimits {
    /// In any group.
    pub text_bytes: usize,
    /// If all of its groups are for data.
    pub data_bytes: usize,
    /// Which those are.
    pub data_groups: Wildmat,
}

impl SizeLimits {
    /// The same in every group.
    pub fn flat(bytes: usize) -> Self {
        Self { text_bytes: bytes, data_bytes: bytes, data_groups: Wildmat::default() }
    }

    /// The most that any article may have.
    pub fn largest(&self) -> usize {
        self.text_bytes.max(self.data_bytes)
    }

    /// For an article in these groups.
    pub fn in_groups(&self, groups: &[GroupName]) -> usize {
        if groups.iter().all(|group| self.data_groups.matches(group)) { self.largest() } else { self.text_bytes }
    }

    /// For the article that starts so.
    pub fn of(&self, start: &[u8]) -> usize {
        let groups = Head::parse(start).get("Newsgroups").and_then(|names| valid_groups(names).ok());
        groups.map_or(self.text_bytes, |groups| self.in_groups(&groups))
    }
}
