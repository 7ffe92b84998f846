//! The running node, and each operation that it can be asked for.

pub(crate) mod config;
pub(crate) mod listener;
pub(crate) mod node;
pub(crate) mod progress;
pub(crate) mod subscribers;
pub(crate) mod subscriptions;
pub(crate) mod systemd;
pub(crate) mod text;
