//! The frames of a mesh stream. Variants are numbered by position, so new ones go last.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Batch, Chain, Head, MAX_ARTICLE_BYTES, Notice, Secret, Thread};
use crate::{
    GroupName, Scope, ShortKey,
    pyramid::{Period, Tally},
    reconcile::{Answer, Ask, Salt, Want},
};

/// The libp2p protocol name, with its version.
pub const PROTOCOL: &str = "/compeer/mesh/1";
/// The largest frame read from a node that is not yet known to be a member.
pub const MAX_HELLO_BYTES: usize = 64 << 10;
/// The largest frame read from a member.
pub const MAX_FRAME_BYTES: usize = MAX_ARTICLE_BYTES + (4 << 20);

/// The first frame, from the side that opened the stream.
#[derive(Debug, Serialize, Deserialize)]
pub enum Hello {
    /// From a member, with its proof.
    Member(Chain, Purpose),
    /// Redeems a ticket.
    Join(Secret),
    /// Asks how much a ticket would bring within a scope, without using it up.
    Preview(Option<Secret>, Scope),
    /// A pull by someone who is no member.
    Guest(Terms),
}

/// What a member opens a stream for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Purpose {
    /// One exchange: [`Request`]s follow.
    Pull(Terms),
    /// To be sent [`Response::News`] of what comes within the scope.
    Watch {
        /// What it wants.
        scope: Scope,
        /// Whether it has chosen this link, and is not just answering the other side's choice.
        is_chosen: bool,
    },
    /// To be pulled from now, and then be sent [`Response::Pulled`]. A scope narrows the pull.
    PullFromMe(Option<Scope>),
    /// To bring each other's notices level: [`Trade`]s follow, unless the responder has the same digest.
    Notices([u8; 16]),
    /// To be sent [`Response::Cells`] within the scope, then [`Response::End`].
    Coverage(Scope),
    /// To be sent [`Response::Keys`] of one of those cells, then [`Response::End`].
    Keys(Scope, GroupName, Period),
}

/// Of one pull.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Terms {
    /// What is wanted. The responder narrows this to what may be had.
    pub scope: Scope,
    /// Salts summaries and bitmaps.
    pub salt: Salt,
    /// Larger articles are not to be sent.
    pub max_article_bytes: u32,
    /// Whether the greeting is to say how much is in scope.
    pub wants_size: bool,
}

/// The answer to a [`Hello`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Greeting {
    /// To a member or guest.
    Welcome {
        /// The responder's own proof.
        chain: Chain,
        /// Zero unless it was asked for.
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
    /// The chain is valid, but has been revoked or given up.
    #[error("this node is no longer a member; ask for a new ticket")]
    Revoked,
    /// By the responder's operator.
    #[error("its operator has blocked this node")]
    Blocked,
    /// It has all the links, streams or members that it can take.
    #[error("it is busy")]
    Busy,
    /// The connection was made while the opener was a stranger, so it carries no gossip.
    #[error("it asks for a new connection")]
    Reconnect,
    /// To a guest.
    #[error("it no longer lets guests read")]
    NoGuests,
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
    /// These articles have come. With none, there are too many to name.
    News(Vec<ShortKey>),
    /// See [`Purpose::PullFromMe`].
    Pulled {
        /// Articles fetched so far.
        fetched: u64,
        /// Whether that is all.
        done: bool,
    },
    /// In place of a batch: the puller has had its quota for today.
    QuotaSpent,
    /// What it holds, by group and year.
    Cells(Vec<(GroupName, Period, Tally)>),
    /// Some of the keys asked for.
    Keys(Vec<ShortKey>),
    /// As `News`, of articles over [`Batch::FULL_BYTES`]. They are fetched apart, so that nothing waits behind them.
    LargeNews(Vec<ShortKey>),
}

/// From either side, in bringing notices level.
#[derive(Debug, Serialize, Deserialize)]
pub enum Trade {
    /// How far it has come in each thread. Answered by any number of [`Trade::Notices`], then [`Trade::End`].
    Heads(Vec<(Thread, Head)>),
    /// Notices of one sender that must arrive, in order, with its proof.
    Notices(Chain, Vec<Notice>),
    /// That is all.
    End,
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
