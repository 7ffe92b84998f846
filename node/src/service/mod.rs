//! The running node, and each operation that it can be asked for.

pub(crate) mod config;
pub(crate) mod indexer;
pub(crate) mod listener;
pub(crate) mod node;
pub(crate) mod subscribers;
pub(crate) mod systemd;
