//! Runs real nodes by the thousand, under virtual time. `docs/simulating.md` says what is modelled.
//!
//! Read a [`Scenario`], [`run`] it, and draw a [`report`] of the [`Outcome`]s.

mod cast;
mod checks;
mod events;
mod hostile;
mod network;
mod outcome;
mod report;
mod run;
mod scenario;
mod script;
mod sweep;
mod witness;
mod workload;
mod world;

pub use checks::{Check, Violation};
pub use outcome::Outcome;
pub use report::report;
pub use run::{Error, run};
pub use scenario::{BUILT_IN, RANDOM, Scenario, Strategy, built_in};
pub use sweep::sweep;
pub use workload::Workload;

type Random = rand::rngs::Xoshiro256PlusPlus;

/// Each purpose draws apart from the others, so that every strategy meets the same articles and faults.
fn random_for(purpose: &str, seed: u64) -> Random {
    rand::SeedableRng::from_seed(blake3::derive_key(purpose, &seed.to_be_bytes()))
}

#[cfg(test)]
mod tests;
