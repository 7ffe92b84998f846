//! How articles enter a node, who may have which, and the links that carry them.
//!
//! Work on the disk is done inside [`tokio::task::block_in_place`], so this needs a multi-threaded runtime.

mod cancels;
mod claims;
pub mod curation;
mod gate;
mod jobs;
pub mod mesh;
mod moderation;
pub mod nntp;
mod posting;
mod settings;
mod site;

use std::time::SystemTime;

pub use claims::Claims;
use compeer_protocol::Time;
pub use gate::{Class, GateRules};
pub use jobs::{Job, JobError};
pub use posting::{PostError, Poster};
pub use settings::{Limits, Network, NntpPeer, NoArchive, Policy, Settings};
pub use site::{IntakeError, Pass, Site};

/// The wall clock.
pub fn now() -> Time {
    Time((now_ms() / 1000) as i64)
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
