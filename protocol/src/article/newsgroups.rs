//! Reads the `Newsgroups` header, which is the one header that every article must have.

use std::collections::BTreeSet;

use crate::group::GroupName;

/// The most groups that one article may be posted to.
pub const MAX_GROUPS: usize = 500;

/// The reason why some bytes could not be parsed as an article.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NotAnArticle {
    /// The first line is not a header.
    #[error("it does not start with a header")]
    NoHeader,
    /// There is no `Newsgroups` header, so the message is probably mail.
    #[error("it has no Newsgroups header")]
    NoNewsgroups,
    /// The `Newsgroups` header names more than [`MAX_GROUPS`] groups.
    #[error("it is posted to more than {MAX_GROUPS} groups")]
    TooManyGroups,
}

/// Returns the valid names in a `Newsgroups` header, each once. If there is none, returns the group `junk`.
pub fn valid_groups(newsgroups: &[u8]) -> Result<Vec<GroupName>, NotAnArticle> {
    let mut seen = BTreeSet::new();
    let mut groups = Vec::new();
    for name in newsgroups.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
        let is_new = seen.insert(name);
        if is_new && let Some(group) = GroupName::from_bytes(name) {
            groups.push(group);
        }
        if groups.len() > MAX_GROUPS {
            return Err(NotAnArticle::TooManyGroups);
        }
    }
    if groups.is_empty() {
        groups.push(GroupName::junk());
    }
    Ok(groups)
}
