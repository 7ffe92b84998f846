//! Reads archives of articles, in whatever they are wrapped, and gives the articles back in order of date.

pub(crate) mod additions;
pub(crate) mod bff;
pub(crate) mod collect;
pub(crate) mod container;
pub(crate) mod inbox;
pub(crate) mod input;
pub(crate) mod mailboxes;
pub(crate) mod manifest_check;
pub(crate) mod mbox;
pub(crate) mod naming;
pub(crate) mod omissions;
pub(crate) mod options;
pub(crate) mod packing;
pub(crate) mod piece;
pub(crate) mod program;
pub(crate) mod rejects;
pub(crate) mod rnews;
pub(crate) mod single;
pub(crate) mod sort;
pub(crate) mod splitting;
pub(crate) mod window;

pub use collect::{Import, Summary};
pub use manifest_check::ManifestDifferences;
pub use omissions::Omissions;
pub use options::Options;
pub use sort::{Sorted, Waiting};

pub use crate::base::quarantine::Rejection;

#[cfg(test)]
mod tests;
