//! Answers the streams that other nodes open to this one.

pub(crate) mod acceptor;
pub(crate) mod articles;
pub(crate) mod news;
mod packer;
pub(crate) mod permission;
pub(crate) mod questions;
pub(crate) mod to_members;
pub(crate) mod to_strangers;
