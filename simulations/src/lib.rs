//! Runs real nodes by the thousand, under virtual time. `docs/simulating.md` says what is modelled.
//!
//! Read a [`Scenario`], [`run`] it, and draw a [`report`] of the [`Outcome`]s.

mod checks;
mod disputes;
mod error;
mod events;
mod hostile;
mod keeping;
mod network;
mod node_outcome;
mod outcome;
mod profile;
mod random;
mod report;
mod run;
mod scenario;
mod script;
mod study;
mod violation;
mod witness;
mod workload;
mod world;

pub use error::Error;
pub use outcome::Outcome;
pub use report::{comparison_report, report};
pub use run::run;
pub use scenario::{
    BUILT_IN, DISPUTES, KEEPING, RANDOM, RealFederation, RealMember, RealShard, Scenario, Setting, Strategy, Variation,
    built_in,
};
pub use study::{
    comparison::Comparison,
    tables::{Rows, Table},
    trials::{Case, Trial, run_trials, sweep},
};
pub use violation::{Check, Violation};
pub use workload::Workload;

#[cfg(test)]
mod tests;
