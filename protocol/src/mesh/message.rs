//! The frames of a mesh stream. Variants are numbered by position, so new ones go last.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Batch, Chain, MAX_ARTICLE_BYTES, Secret};
use crate::{
    Scope,
    reconcile::{Answer, Ask, Salt, Want},
};

/// The libp2p protocol name, with its version.
pub const PROTOCOL: &str = "/compeer/mesh/1";
/// The largest frame read from a node that is not yet known to be a member.
pub const MAX_HELLO_BYTES: usize = 64 << 10;
/// The largest frame read from a member.
pub const MAX_FRAME_BYTES: usize = MAX_ARTICLE_BYTES + (4 << 20);
/// The most addresses kept for one node.
pub const MAX_ADDRESSES: usize = 16;

/// The first frame, from the side that opened the stream.
#[derive(Debug, Serialize, Deserialize)]
pub enum Hello {
    /// From a member.
    Member {
        /// Its proof.
        chain: Chain,
        /// Where it listens.
        addresses: Vec<SocketAddr>,
        /// What the stream is for.
        purpose: Purpose,
    },
    /// Redeems a ticket.
    Join(Secret),
    /// Asks how much a ticket would bring within a scope, without using it up.
    Preview(Secret, Scope),
}

/// What a member opens a stream for.
#[derive(Debug, Serialize, Deserialize)]
pub enum Purpose {
    /// One exchange: [`Request`]s follow.
    Pull {
        /// What it wants. The responder narrows this to what it may have.
        scope: Scope,
        /// Salts summaries and bitmaps.
        salt: Salt,
        /// Larger articles are not to be sent.
        max_article_bytes: u32,
    },
    /// To be sent [`Response::News`] whenever there may be something to pull.
    Watch,
    /// To be pulled from now, and then be sent [`Response::Pulled`].
    PullFromMe,
}

/// The answer to a [`Hello`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Greeting {
    /// To a member.
    Welcome {
        /// The responder's own proof.
        chain: Chain,
        /// For a pull, how much is in its scope; else zero.
        size: Size,
    },
    /// The newcomer's chain.
    Admitted(Chain),
    /// To a preview.
    Preview(Size),
    /// The stream ends here.
    Refused(Refusal),
}

/// An estimate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// Distinct articles.
    pub articles: u64,
    /// Their text, before compression.
    pub bytes: u64,
}

/// Why a stream is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// No valid chain in the responder's federation.
    #[error("it does not know this node as a member of its federation")]
    Stranger,
    /// No such invitation.
    #[error("it did not issue this ticket")]
    UnknownTicket,
    /// Too late.
    #[error("the ticket has expired; ask for a new one")]
    ExpiredTicket,
    /// Redeemed by others already.
    #[error("the ticket has been used; ask for a new one")]
    UsedTicket,
    /// To a watch: the node runs only for one command.
    #[error("it is not running as a server")]
    NotServing,
}

/// From the puller.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered by [`Response::Answers`].
    Ask(Vec<Ask>),
    /// Answered by any number of [`Response::Batch`], then [`Response::End`].
    Fetch(Vec<Want>),
}

/// From the side that accepted the stream.
#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    /// One for each question.
    Answers(Vec<Answer>),
    /// Some of the articles asked for.
    Batch(Batch),
    /// What has not come by now is not to be had.
    End,
    /// See [`Purpose::Watch`].
    News,
    /// See [`Purpose::PullFromMe`].
    Pulled {
        /// Articles fetched so far.
        fetched: u64,
        /// Whether that is all.
        done: bool,
    },
}

/// Bytes that are not the message that was due.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a malformed message")]
pub struct Malformed;

/// A message's bytes, in the postcard format.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("postcard can write any value whose length is known")
}

/// Reads a message. Bytes after it are ignored, which leaves later versions room to add fields.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    postcard::from_bytes(bytes).or(Err(Malformed))
}
