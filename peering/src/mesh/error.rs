//! Why something on the mesh failed, and whose fault it was.

use std::{fmt::Display, io, net::SocketAddr};

use compeer_protocol::{
    mesh::{Address, BrokenChain, Malformed, Refusal},
    reconcile,
};

use crate::intake::pipeline::IntakeError;

pub(crate) type Result<T> = std::result::Result<T, MeshError>;

/// Why something on the mesh failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum MeshError {
    /// The port is taken, or the address is not this machine's.
    #[error("cannot listen for the mesh on {0}/udp ({1}): choose another address with --mesh")]
    Listen(SocketAddr, String),
    /// No connection could be made at any of these addresses.
    #[error("no answer at {0}: see that `compeer serve` runs there, and that its UDP port can be reached")]
    Unreachable(String),
    /// The other node only ever dials, so it cannot be called.
    #[error("it has no known address, and has not called")]
    NoAddress,
    /// The connection broke.
    #[error("the link broke ({0}); the next sync goes on from there")]
    Link(io::Error),
    /// The other node refused the request.
    #[error("the other node refused: {0}")]
    Refused(Refusal),
    /// The other node broke the protocol.
    #[error("the other node sent {0}")]
    PeerMisbehaved(&'static str),
    /// A member was so slow that others have sent the articles that it was asked for.
    #[error("it was too slow, and other members took over")]
    Outrun,
    /// The other node has frozen, or its line is down.
    #[error("it has gone silent; the next sync tries it again")]
    Silent,
    /// This node or the other has used up its daily quota for their exchanges.
    #[error("today's quota between it and this node is used up")]
    QuotaSpent,
    /// No member answered. The text names each that was dialled, with the reason.
    #[error("{0}")]
    NobodyReached(String),
    /// This node is to leave or replace its key, but can reach no member to tell.
    #[error("no member can be reached, to be told: try again later, or go on without a word by --force")]
    NobodyToTell,
    /// This node has left its federation, or has been revoked.
    #[error("this node is no longer a member of its federation: join one with a new ticket")]
    NoMember,
    /// A node can revoke only the members that came in through it.
    #[error(
        "that member did not come in through this node: ask its inviter or the stewards, or use `compeer member block`"
    )]
    NotElder,
    /// Only stewards vote.
    #[error("only the stewards can do that: `compeer steward list` names them")]
    NotSteward,
    /// The act has been decided already, or is past the limits on stewards or decisions.
    #[error("the stewards cannot decide that: it holds already, or they have reached 9 seats or 1,024 decisions")]
    NotDecidable,
    /// This node's chain is as long as a chain may be.
    #[error("this node is 64 invitations and new keys away from the founder: leave, and join with a new ticket")]
    TooDeep,
    /// The member runs a release that answers no questions.
    #[error("it runs an older release, which cannot do that")]
    TooOld,
    /// This node has as many hosts as it may.
    #[error("this node follows all the hosts that it can: first run `compeer leave --hosts`")]
    TooManyHosts,
    /// A notice is too large, or this node's notices fill the room that members keep for them.
    #[error("the notice is too large, or this node has sent all that members keep for it")]
    NoRoomForNotice,
    /// The ticket is for another federation, and a node can be in only one.
    #[error("this node is in another federation: run `compeer leave` first, or use a new data directory (--data)")]
    OtherFederation,
    /// A node cannot invite itself.
    #[error("this node issued that ticket: use it on the node that is to join")]
    OwnTicket,
    /// This node could not read its store, or take articles into it.
    #[error(transparent)]
    Intake(#[from] IntakeError),
    /// This node failed to read its own disk, or to pack a batch.
    #[error(transparent)]
    Local(io::Error),
}

impl MeshError {
    pub(crate) fn unreachable(addresses: &[Address]) -> Self {
        let tried: Vec<_> = addresses.iter().map(Address::to_string).collect();
        if tried.is_empty() { Self::NoAddress } else { Self::Unreachable(tried.join(" or ")) }
    }

    /// Whether the fault is this node's own.
    pub(crate) fn is_local(&self) -> bool {
        matches!(self, Self::Intake(_) | Self::Local(_))
    }

    /// Logs this node's own faults as warnings, and others' only for debugging, so that they cannot fill the log.
    pub(crate) fn log(&self, place: impl Display) {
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

/// The other node sent a kind of message that the protocol does not allow at that point.
pub(crate) const OUT_OF_TURN: MeshError = MeshError::PeerMisbehaved("a message out of turn");
