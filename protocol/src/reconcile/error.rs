//! The error that ends an exchange.

use std::io;

/// The reason why an exchange cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The other side broke the protocol.
    #[error("the peer sent {0}")]
    PeerMisbehaved(&'static str),
    /// This side could not read its own holdings.
    #[error(transparent)]
    Local(#[from] io::Error),
}
