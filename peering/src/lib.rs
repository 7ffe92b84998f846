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
pub use intake::rivals::ChoiceReason;
pub use intake::traffic::{Counts, Flow, Latency, POSTED_MS, Traffic};
pub use intake::undoing::{SourceCounts, Undone};
pub use intake::{
    pipeline::{IntakeError, Submission},
    site::Site,
};
pub use upkeep::{retention::Expiry, retention_rule::RetentionRule};
pub use upkeep::{schedule::Upkeep, scrub::Scrub};

/// This node among other news servers: feeding them, being fed, and pulling from them.
pub mod nntp {
    pub use crate::{
        base::settings::endpoint::{Credentials, Endpoint, ServerAddress},
        feeds::{
            client::{
                dialer::Dialer,
                error::{ClientError, Shortfall},
                tls::{crypto, read_certificates},
            },
            inbound::{Offer, Transit},
            outbound::{
                delivery::DeliveryStatus,
                outfeeds::Outfeeds,
                own_posts::{PostFate, RefusedPost},
            },
            pull::{
                options::PullOptions,
                report::{PullReport, Shortfalls},
                run::Pull,
            },
        },
        intake::jobs::Tallies,
    };
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
