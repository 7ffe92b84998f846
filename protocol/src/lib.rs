//! Compeer's values, wire formats and protocol state machines.
//!
//! Nothing here opens a socket or a file, or reads a clock, so all of it also runs under virtual time.

pub mod article;
mod date;
mod day;
mod edition;
mod group;
pub mod keeping;
mod keeping_rules;
mod key;
pub mod manifest;
pub mod mesh;
mod message_id;
pub mod nntp;
pub mod pyramid;
pub mod reconcile;
mod scan;
mod scope;
mod source;
pub mod thread;
mod value;
mod wildmat;

pub use article::Article;
pub use day::{Day, Time};
pub use edition::{Edition, Editions};
pub use group::{ArticleNumber, GroupName, PathName};
pub use key::{AuthorId, ContentHash, ContentPrefix, Key, ShortKey};
pub use message_id::MessageId;
pub use scope::Scope;
pub use source::{Grade, Route, Source};
pub use value::InvalidValue;
pub use wildmat::{Wildmat, glob_matches};

/// Configures a property test to try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
