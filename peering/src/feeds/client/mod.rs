//! The NNTP client, with which feeds and pulls talk to other servers. It imports neither of them.

pub(crate) mod connection;
pub(crate) mod dialer;
pub(crate) mod error;
mod packed_answer;
pub(crate) mod probe;
pub(crate) mod response;
pub(crate) mod tls;
