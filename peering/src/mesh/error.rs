use std::{fmt::Display, io, net::SocketAddr};

use compeer_protocol::{
    mesh::{Address, BrokenChain, Malformed, Refusal},
    reconcile,
};

use crate::intake::site::IntakeError;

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
    #[error("the link broke ({0}); the next sync goes on from there")]
    Link(io::Error),
    /// The peer said no.
    #[error("the other node refused: {0}")]
    Refused(Refusal),
    /// The peer broke the protocol.
    #[error("the other node sent {0}")]
    PeerMisbehaved(&'static str),
    /// Others have sent what it was asked for.
    #[error("it was too slow, and other members took over")]
    Outrun,
    /// It has frozen, or its line is down.
    #[error("it has gone silent; the next sync tries it again")]
    Silent,
    /// Either side's.
    #[error("today's quota between it and this node is used up")]
    QuotaSpent,
    /// Each member that was dialled, with its reason.
    #[error("{0}")]
    NobodyReached(String),
    /// In leaving.
    #[error("no member can be reached, to be told: try again later, or leave without a word by --force")]
    NobodyToTell,
    /// It has left, or been revoked.
    #[error("this node is no longer a member of its federation: join one with a new ticket")]
    NoMember,
    /// Only an elder can revoke.
    #[error("that member did not come in through this node: ask its inviter, or use `compeer member block`")]
    NotElder,
    /// Over the limit on hosts.
    #[error("this node follows all the hosts that it can: first run `compeer leave --hosts`")]
    TooManyHosts,
    /// Over the limits on notices.
    #[error("the notice is too large, or this node has sent all that members keep for it")]
    NoRoomForNotice,
    /// A node is in one federation.
    #[error("this node is in another federation: run `compeer leave` first, or use a new data directory (--data)")]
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

impl MeshError {
    pub(super) fn unreachable(addresses: &[Address]) -> Self {
        let tried: Vec<_> = addresses.iter().map(Address::to_string).collect();
        if tried.is_empty() { Self::NoAddress } else { Self::Unreachable(tried.join(" or ")) }
    }

    /// Whether the fault is this node's own.
    pub(super) fn is_local(&self) -> bool {
        matches!(self, Self::Intake(_) | Self::Local(_))
    }

    /// What others do wrong must not fill the log.
    pub(super) fn log(&self, place: impl Display) {
        if self.is_local() { tracing::warn!("{place}: {self}") } else { tracing::debug!("{place}: {self}") }
    }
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
