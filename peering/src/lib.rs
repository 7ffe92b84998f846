//! How articles enter a node, who may have which, and the links that carry them.
//!
//! Work on the disk is done inside [`tokio::task::block_in_place`], so this needs a multi-threaded runtime,
//! unless it is [`Simulated`].

mod base;
pub mod curation;
mod feeds;
mod intake;
pub mod mesh;
mod upkeep;

pub use base::host::{Simulated, Stream, WallClock, now, now_ms};
pub use base::leaps::Leap;
pub use base::settings::gate::GateRules;
pub use base::settings::{
    in_force::{Limits, NoArchive, Policy, Settings},
    peer::NntpPeer,
    values::{Age, Network},
};
pub use base::signal::Listener;
pub use base::tasks::{TaskFailure, Tasks};
pub use base::toml_file::{line_at, parse_toml};
pub use feeds::worker::CursorStatus;
pub use feeds::{control, mail, subscribers as subscriber};
pub use intake::gate::Class;
pub use intake::jobs::{Job, JobError};
pub use intake::pass::Pass;
pub use intake::posting::{PostError, Poster};
pub use intake::site::{IntakeError, Site};
pub use intake::traffic::{Counts, Flow, Latency, POSTED_MS, Traffic};
pub use upkeep::retention::{Expiry, RetentionRule};
pub use upkeep::schedule::{Scrub, Upkeep};

/// This node among other news servers: feeding them, being fed, and pulling from them.
pub mod nntp {
    pub use crate::base::settings::endpoint::{Credentials, Endpoint, ServerAddress};
    pub use crate::feeds::client::{
        dialer::Dialer,
        error::{ClientError, Shortfall},
        tls::{crypto, read_certificates},
    };
    pub use crate::feeds::inbound::{Offer, Transit};
    pub use crate::feeds::outbound::delivery::{DeliveryStatus, Tallies};
    pub use crate::feeds::outbound::outfeeds::Outfeeds;
    pub use crate::feeds::outbound::own_posts::{PostFate, RefusedPost};
    pub use crate::feeds::pull::{
        options::PullOptions,
        report::{PullReport, Shortfalls},
        run::Pull,
    };
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
