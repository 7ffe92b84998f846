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
mod outcome;
mod profile;
mod random;
mod report;
mod run;
mod scenario;
mod script;
mod sweep;
mod violation;
mod witness;
mod workload;
mod world;

pub use error::Error;
pub use outcome::Outcome;
pub use report::report;
pub use run::run;
pub use scenario::{BUILT_IN, DISPUTES, KEEPING, RANDOM, Scenario, Strategy, built_in};
pub use sweep::sweep;
pub use violation::{Check, Violation};
pub use workload::Workload;

#[cfg(test)]
mod tests;
