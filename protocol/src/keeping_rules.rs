//! The rules by which a federation keeps its archive.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// What the stewards have set for the whole federation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeepingRules {
    /// How many members are to hold each shard.
    pub copies: u8,
    /// For how many seconds a member may be away before others copy its shards.
    pub grace_s: u32,
}

impl Default for KeepingRules {
    fn default() -> Self {
        Self { copies: 3, grace_s: 7 * 86_400 }
    }
}

impl KeepingRules {
    /// The most copies that can be asked for.
    pub const MAX_COPIES: u8 = 16;
    /// The longest grace period, which is a year.
    pub const MAX_GRACE_S: u32 = 366 * 86_400;

    /// Returns whether the rules are within the limits. Members pay no heed to any others.
    pub fn is_valid(self) -> bool {
        (1..=Self::MAX_COPIES).contains(&self.copies) && (1..=Self::MAX_GRACE_S).contains(&self.grace_s)
    }

    /// Returns the rules with whatever is given in place of the present values.
    pub fn with(self, copies: Option<u8>, grace_s: Option<u32>) -> Self {
        Self { copies: copies.unwrap_or(self.copies), grace_s: grace_s.unwrap_or(self.grace_s) }
    }

    /// Returns the grace period.
    pub fn grace(self) -> Duration {
        Duration::from_secs(self.grace_s.into())
    }
}
