//! The one way to read the log, which is the order in which articles came, changed and went.
//!
//! A [`Follower`] reads on from a mark. Search and curation save its position together with their own tables.
//! Feeds and subscribers, which have no table, save it in a [`Checkpoint`].

pub(crate) mod checkpoint;
pub(crate) mod follower;

pub use checkpoint::{Checkpoint, Saved};
pub use follower::Follower;

#[cfg(test)]
mod tests;
