//! What a member promises to keep.

use serde::{Deserialize, Serialize};

use crate::wildmat::Wildmat;

/// What an article takes in the index, and in its record's line.
const BYTES_BESIDE_TEXT: u64 = 480;

/// Estimates the disk that articles take with their index and their search index, from their number and their text.
pub fn disk_cost(articles: u64, text_bytes: u64) -> u64 {
    (text_bytes / 20 * 17).saturating_add(articles.saturating_mul(BYTES_BESIDE_TEXT))
}

/// A member's offer of disk space to its federation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pledge {
    /// The most bytes that the member's whole data directory may take.
    pub space: u64,
    /// The member is assigned only these groups.
    pub groups: Wildmat,
    /// Members in one zone, such as a household, are given no two copies of a shard if that can be avoided.
    pub zone: Option<String>,
}

impl Pledge {
    /// The largest space that can be pledged, which is a petabyte.
    pub const MAX_SPACE: u64 = 1_000_000_000_000_000;
    /// The longest name of a zone.
    pub const MAX_ZONE_BYTES: usize = 64;

    /// Returns whether the pledge is within the limits. Members pay no heed to any other.
    pub fn is_valid(&self) -> bool {
        (1..=Self::MAX_SPACE).contains(&self.space)
            && !self.groups.has_poison()
            && self.zone.as_ref().is_none_or(|zone| (1..=Self::MAX_ZONE_BYTES).contains(&zone.len()))
    }
}
