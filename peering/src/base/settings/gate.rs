//! The `[gate]` settings.

use std::time::Duration;

use serde::Deserialize;

use super::values::Network;

/// The `[gate]` settings.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GateRules {
    /// The most connections that are open at once, over all listeners.
    pub max_connections: usize,
    /// The most connections from one address. Loopback has no such limit.
    pub max_per_address: usize,
    /// How many seconds a known client may stay idle before it is disconnected.
    pub idle_s: u32,
    /// Addresses whose connections are dropped at once.
    pub cold: Vec<Network>,
    /// Addresses whose connections are kept waiting, and then dropped.
    pub hold: Vec<Network>,
}

impl GateRules {
    /// Turns to try a password are reserved only this far ahead. A client whose turn would be later waits, and asks again.
    pub const LONGEST_LOGIN_QUEUE: Duration = Duration::from_secs(300);
}

impl Default for GateRules {
    fn default() -> Self {
        Self { max_connections: 16_384, max_per_address: 32, idle_s: 1800, cold: Vec::new(), hold: Vec::new() }
    }
}
