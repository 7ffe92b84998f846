//! The `[gate]` settings.

use std::time::Duration;

use serde::Deserialize;

use super::values::Network;

/// The `[gate]` settings.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GateRules {
    /// In all.
    pub max_connections: usize,
    /// From one address other than loopback.
    pub max_per_address: usize,
    /// How long a known client may do nothing.
    pub idle_s: u32,
    /// Always dropped.
    pub cold: Vec<Network>,
    /// Always kept waiting.
    pub hold: Vec<Network>,
}

impl GateRules {
    /// A turn to log in that is further off than this is not reserved. Whoever gets one waits, and asks again.
    pub const LONGEST_LOGIN_QUEUE: Duration = Duration::from_secs(300);
}

impl Default for GateRules {
    fn default() -> Self {
        Self { max_connections: 16_384, max_per_address: 32, idle_s: 1800, cold: Vec::new(), hold: Vec::new() }
    }
}
