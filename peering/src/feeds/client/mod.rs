//! The NNTP client, with which feeds and pulls talk to other servers. It knows nothing of either.

pub(crate) mod connection;
pub(crate) mod dialer;
pub(crate) mod error;
pub(crate) mod response;
pub(crate) mod tls;
