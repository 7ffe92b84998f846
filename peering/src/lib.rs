//! How articles enter a node, who may have which, and the links that carry them.
//!
//! Work on the disk is done inside [`tokio::task::block_in_place`], so this needs a multi-threaded runtime,
//! unless it is [`Simulated`].

mod claims;
pub mod control;
pub mod curation;
mod cursor;
mod gate;
mod host;
mod jobs;
mod leaps;
pub mod mail;
pub mod mesh;
mod moderation;
pub mod nntp;
mod pass;
mod posting;
mod pruning;
mod retention;
mod settings;
mod signal;
mod site;
pub mod subscriber;
mod tasks;
mod toml_file;
mod traffic;
mod upkeep;

use claims::Claims;
pub use cursor::CursorStatus;
pub use gate::{Class, GateRules};
pub use host::{Simulated, Stream, WallClock, now, now_ms};
use host::{block_in_place, on_this_machine, random, spawn};
pub use jobs::{Job, JobError};
pub use leaps::Leap;
pub use pass::Pass;
pub use posting::{PostError, Poster};
pub use retention::{Expiry, RetentionRule};
pub use settings::{Age, Limits, Network, NntpPeer, NoArchive, Policy, Settings};
pub use signal::Listener;
use signal::Signal;
pub use site::{IntakeError, Site};
pub use tasks::{TaskFailure, Tasks};
pub use toml_file::{line_at, parse_toml};
pub use traffic::{Counts, Flow, Latency, POSTED_MS, Traffic};
pub use upkeep::{Scrub, Upkeep};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
