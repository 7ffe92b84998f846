//! The Unix socket that carries a command's requests to the process that has the data directory open.
//!
//! Only the node's owner and root can use it, and both sides must be the same version of the program.

pub(crate) mod client;
pub(crate) mod server;
pub(crate) mod wire;
