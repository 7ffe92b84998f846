//! The `[read_through]` settings.

use bytesize::ByteSize;
use compeer_protocol::Wildmat;
use serde::Deserialize;

/// How far this node shows its readers the articles that other members keep.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ReadThroughRules {
    /// Whether the node reads through. Unless this is set, it does if it has pledged.
    pub enabled: Option<bool>,
    /// Only the articles of these groups are read through.
    pub groups: Wildmat,
    /// The most disk that the outlines of such articles take, with the notes of those that have been dropped.
    pub cache: ByteSize,
}

impl Default for ReadThroughRules {
    fn default() -> Self {
        Self { enabled: None, groups: Wildmat::default(), cache: ByteSize::gb(5) }
    }
}
