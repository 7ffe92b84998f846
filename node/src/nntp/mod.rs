//! The NNTP server: one port for newsreaders and peers alike.

mod connection;
mod listing;
mod lists;
mod reader;
mod reply;
mod security;
mod session;

pub(crate) use connection::Nntp;
