//! Compeer's values, wire formats and protocol state machines.
//!
//! Nothing here opens a socket or a file, or reads a clock, so all of it also runs under virtual time.

/// Gives a type with `Display` and `FromStr` that same text as its serialised form.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

pub mod article;
mod date;
mod day;
mod edition;
mod group;
mod key;
pub mod manifest;
pub mod mesh;
mod message_id;
pub mod nntp;
pub mod pyramid;
pub mod reconcile;
mod scope;
mod source;
pub mod thread;
mod wildmat;

pub use article::Article;
pub use day::{Day, Time};
pub use edition::{Edition, Editions};
pub use group::{ArticleNumber, GroupName, PathName};
pub use key::{AuthorId, ContentHash, ContentPrefix, Key, ShortKey};
pub use message_id::MessageId;
pub use scope::Scope;
pub use source::{Grade, Route, Source};
pub use wildmat::{Wildmat, glob_matches};

/// Text that does not spell the value it was meant to.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct InvalidValue {
    text: String,
    expected: &'static str,
}

impl InvalidValue {
    /// `expected` completes the sentence "… is not".
    pub fn new(text: &str, expected: &'static str) -> Self {
        Self { text: text.chars().take(80).collect(), expected }
    }
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
