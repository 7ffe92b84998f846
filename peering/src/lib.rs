//! How articles enter a node, who may have which, and the links that carry them.
//!
//! Work on the disk is done inside [`tokio::task::block_in_place`], so this needs a multi-threaded runtime.

mod claims;
pub mod mesh;
mod settings;
mod site;

use std::time::SystemTime;

pub use claims::Claims;
use compeer_protocol::Time;
pub use settings::{Limits, Network, NntpPeer, Settings};
pub use site::{IntakeError, Site};

/// The wall clock.
pub fn now() -> Time {
    Time(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64)
}
