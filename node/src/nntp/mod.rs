//! The NNTP server: one port for newsreaders and peers alike.

pub(crate) mod connection;
pub(crate) mod listing;
pub(crate) mod lists;
pub(crate) mod reader;
pub(crate) mod reply;
pub(crate) mod security;
pub(crate) mod session;
