//! The NNTP server: one port for newsreaders and peers alike.
//!
//! [`connection`] moves the bytes, [`session`] cuts them into commands and articles, and [`commands`] answers each
//! command. A new command goes into [`commands`].

pub(crate) mod client;
pub(crate) mod commands;
pub(crate) mod connection;
pub(crate) mod reader;
pub(crate) mod reply;
pub(crate) mod security;
pub(crate) mod session;
