use std::{io, net::SocketAddr};

use compeer_protocol::{
    mesh::{BrokenChain, Malformed, Refusal},
    reconcile,
};

use crate::IntakeError;

pub(super) type Result<T> = std::result::Result<T, MeshError>;

/// Why something on the mesh failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MeshError {
    /// The port is taken, or the address is not this machine's.
    #[error("cannot listen for the mesh on {0}/udp ({1}): choose another address with --mesh")]
    Listen(SocketAddr, String),
    /// No connection.
    #[error("no answer at {0}: see that `compeer serve` runs there, and that its UDP port can be reached")]
    Unreachable(String),
    /// The peer only ever dials.
    #[error("it has no known address, and has not called")]
    NoAddress,
    /// The connection broke.
    #[error("the link broke ({0}): run the command again to resume")]
    Link(io::Error),
    /// The peer said no.
    #[error("the other node refused: {0}")]
    Refused(Refusal),
    /// The peer broke the protocol.
    #[error("the other node sent {0}")]
    PeerMisbehaved(&'static str),
    /// A node is in one federation.
    #[error("this node is in another federation: join this one with a new data directory (--data)")]
    OtherFederation,
    /// A node cannot invite itself.
    #[error("this node issued that ticket: use it on the node that is to join")]
    OwnTicket,
    /// This node's disk.
    #[error(transparent)]
    Intake(#[from] IntakeError),
    /// This node's disk.
    #[error(transparent)]
    Local(io::Error),
}

impl From<compeer_store::Error> for MeshError {
    fn from(error: compeer_store::Error) -> Self {
        Self::Intake(error.into())
    }
}

impl From<reconcile::Error> for MeshError {
    fn from(error: reconcile::Error) -> Self {
        match error {
            reconcile::Error::PeerMisbehaved(what) => Self::PeerMisbehaved(what),
            reconcile::Error::Local(error) => Self::Local(error),
        }
    }
}

impl From<Malformed> for MeshError {
    fn from(_: Malformed) -> Self {
        Self::PeerMisbehaved("a malformed message")
    }
}

impl From<BrokenChain> for MeshError {
    fn from(_: BrokenChain) -> Self {
        Self::PeerMisbehaved("a chain of admits that proves nothing")
    }
}

pub(super) const OUT_OF_TURN: MeshError = MeshError::PeerMisbehaved("a message out of turn");
