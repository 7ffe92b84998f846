//! Tells whether a name that an operator has typed stands for a node.

use compeer_protocol::{PathName, mesh::NodeId};

/// A shorter start of a key is not taken to name a member.
const MIN_KEY_DIGITS: usize = 6;

/// How a typed name fits a node. The best fit comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    /// This counts most, since a member can take another's key for its name.
    StartOfKey,
    WholeName,
    NameBeforeDot,
}

impl Likeness {
    pub(crate) fn of(typed: &str, node: NodeId, name: Option<&PathName>) -> Option<Self> {
        let typed = typed.trim().to_ascii_lowercase();
        if typed.len() >= MIN_KEY_DIGITS && node.to_string().starts_with(&typed) {
            return Some(Self::StartOfKey);
        }
        match name?.as_str().to_ascii_lowercase().strip_prefix(&typed)? {
            "" => Some(Self::WholeName),
            rest if rest.starts_with('.') => Some(Self::NameBeforeDot),
            _ => None,
        }
    }
}
