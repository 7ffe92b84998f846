//! The running node, its settings, and each operation that it can be asked for. Nothing here knows the terminal.

pub(crate) mod blame;
pub(crate) mod config;
pub(crate) mod followed_groups;
pub(crate) mod keeping;
pub(crate) mod listener;
pub(crate) mod mesh_address;
pub(crate) mod node;
pub(crate) mod operations;
pub(crate) mod progress;
pub(crate) mod reading;
pub(crate) mod subscribers;
pub(crate) mod subscriptions;
pub(crate) mod systemd;
pub(crate) mod text;
