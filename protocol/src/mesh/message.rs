//! The messages that are sent on a mesh stream, one to a frame.
//!
//! An enum's variants are encoded by their position, so a new variant must go last.

use serde::{Deserialize, Serialize};

use super::{
    batch::Batch,
    membership::Chain,
    notice::{Notice, Thread},
    ordering::Head,
    ticket::Secret,
};
use crate::{
    group::GroupName,
    key::ShortKey,
    pyramid::{Period, Tally},
    reconcile::{
        messages::{Answer, Ask, Want},
        salt::Salt,
    },
    scope::Scope,
};

/// The libp2p protocol name. Every [`Version`] so far has this one, since a node of any can talk to a node of any other.
pub const PROTOCOL: &str = "/compeer/mesh/1";
/// The highest limit that any node may set on the size of an article.
pub const MAX_ARTICLE_BYTES: usize = 64 << 20;
/// The largest frame that is read from a node that is not yet known to be a member.
pub const MAX_HELLO_BYTES: usize = 64 << 10;
/// The largest frame that is read from a member.
pub const MAX_FRAME_BYTES: usize = MAX_ARTICLE_BYTES + (4 << 20);

/// A version of the protocol. A puller names its own in the trailer of a [`Request::Fetch`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(u32);

impl Version {
    /// The version of a request that has no trailer.
    pub const FIRST: Self = Self(1);
    /// The version from which a batch may have [whole chunks](super::batch::WholeChunk) as its trailer.
    pub const WHOLE_CHUNKS: Self = Self(2);
    /// The version from which a stream that is opened for [`Purpose::Coverage`] can carry
    /// [questions](crate::keeping::Question) instead. Both the hello and the greeting then have it as their trailer.
    pub const QUESTIONS: Self = Self(3);
    /// The version from which a stream that is opened for [`Purpose::Pull`] can compare copies and not articles. Both
    /// the hello and the greeting then have it as their trailer.
    pub const COPIES: Self = Self(4);
    /// The version from which a stream that is opened for [`Purpose::Notices`] can carry the stewards'
    /// [decisions](super::decision::Decision) instead. Both the hello and the greeting then have it as their trailer.
    pub const APPEALS: Self = Self(4);
}

/// The first message on a stream. The side that opened the stream, the "opener", sends it to the "responder".
#[derive(Debug, Serialize, Deserialize)]
pub enum Hello {
    /// The opener is a member, and proves that with its chain.
    Member(Chain, Purpose),
    /// The opener wants to become a member, and redeems the ticket that has this secret.
    Join(Secret),
    /// The opener asks how much it would get within a scope if it used its ticket. Asking does not use the ticket up.
    Preview(Option<Secret>, Scope),
    /// The opener is no member, and wants to pull articles as a guest.
    Guest(Terms),
}

/// What a member opens a stream for.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Purpose {
    /// The opener wants to find and fetch the articles that it lacks. It goes on to send [`Request`]s.
    Pull(Terms),
    /// The opener wants to be sent [`Response::News`] whenever articles arrive within a scope.
    Watch {
        /// The articles of which the opener wants to be told.
        scope: Scope,
        /// Whether the opener chose this link itself. If not, it only watches back a member that chose it.
        is_chosen: bool,
    },
    /// The opener asks the responder to pull from it now, and to report progress with [`Response::Pulled`]. A scope, if
    /// given, narrows that pull.
    PullFromMe(Option<Scope>),
    /// The opener wants both sides to end up with the same notices, and gives a digest of its own. [`Trade`]s follow,
    /// unless the responder has the same digest.
    Notices([u8; 16]),
    /// The opener asks what the responder holds within a scope. The answer is [`Response::Cells`], then
    /// [`Response::End`].
    Coverage(Scope),
    /// The opener asks for the keys of the responder's articles in one group and period. The answer is
    /// [`Response::Keys`], then [`Response::End`].
    Keys(Scope, GroupName, Period),
}

/// The terms that the puller sets for one pull.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Terms {
    /// The articles that the puller wants. The responder narrows this scope to what the puller may have.
    pub scope: Scope,
    /// The salt for the hashes in this pull's summaries and bitmaps.
    pub salt: Salt,
    /// The responder is not to send any article that is larger than this.
    pub max_article_bytes: u32,
    /// Whether the responder's [`Greeting`] is to say how much it holds within the scope.
    pub wants_size: bool,
}

/// The answer to a [`Hello`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Greeting {
    /// The responder accepts the stream of a member or a guest.
    Welcome {
        /// The responder's own chain, which proves that it is a member too.
        chain: Chain,
        /// How much the responder holds within the scope. It is zero unless [`Terms::wants_size`] asked for it.
        size: Size,
    },
    /// The answer to [`Hello::Join`]: the opener is now a member, and this is its chain.
    Admitted(Chain),
    /// The answer to [`Hello::Preview`]: how much the opener would get.
    Preview(Size),
    /// The responder refuses the stream, and sends nothing more.
    Refused(Refusal),
}

/// An estimate of how much a node holds within a scope.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    /// The number of articles, with a cross-posted article counted once.
    pub articles: u64,
    /// The size of the articles before compression.
    pub bytes: u64,
}

/// The reason why a responder refuses a stream.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    /// The opener has no valid chain in the responder's federation.
    #[error("it does not know this node as a member of its federation")]
    Stranger,
    /// The responder has no record of the ticket.
    #[error("it did not issue this ticket")]
    UnknownTicket,
    /// The ticket's time has run out, or its issuer has ended it.
    #[error("the ticket has expired or been withdrawn; ask for a new one")]
    ExpiredTicket,
    /// Other nodes have already redeemed the ticket as often as it allows.
    #[error("the ticket has been used; ask for a new one")]
    UsedTicket,
    /// The responder cannot be watched, because it runs only for the length of one command.
    #[error("it is not running as a server")]
    NotServing,
    /// The opener's chain is valid, but its membership has been revoked, or it has left.
    #[error("this node is no longer a member; ask for a new ticket")]
    Revoked,
    /// The responder's operator has blocked the opener.
    #[error("its operator has blocked this node")]
    Blocked,
    /// The responder has as many links, streams or members as it can take.
    #[error("it is busy")]
    Busy,
    /// The connection was made before the opener was known as a member, so it carries no gossip. The opener is to make
    /// a new one.
    #[error("it asks for a new connection")]
    Reconnect,
    /// The opener is a guest, and the responder does not serve guests.
    #[error("it no longer lets guests read")]
    NoGuests,
}

/// A message from the puller during a pull.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Questions about cells of the pyramid. The responder answers with [`Response::Answers`].
    Ask(Vec<Ask>),
    /// A request for articles. The responder answers with any number of [`Response::Batch`], then [`Response::End`].
    Fetch(Vec<Want>),
}

/// A message from the responder, after its [`Greeting`].
#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    /// One answer for each question of a [`Request::Ask`], in the same order.
    Answers(Vec<Answer>),
    /// Some of the articles that a [`Request::Fetch`] asked for.
    Batch(Batch),
    /// The answer is complete. The responder cannot supply anything that it has not sent by now.
    End,
    /// The keys of articles that have just arrived at the responder. An empty list means that there are too many to
    /// name.
    News(Vec<ShortKey>),
    /// The progress of the pull that [`Purpose::PullFromMe`] asked for.
    Pulled {
        /// The number of articles fetched so far.
        fetched: u64,
        /// Whether the pull has ended.
        done: bool,
    },
    /// The responder sends this in place of a batch when the puller has used up its quota for today.
    QuotaSpent,
    /// The tallies of the responder's articles, by group and year.
    Cells(Vec<(GroupName, Period, Tally)>),
    /// Some of the keys that [`Purpose::Keys`] asked for.
    Keys(Vec<ShortKey>),
    /// Like [`Response::News`], but for articles over [`Batch::FULL_BYTES`]. These are fetched on a stream of their
    /// own, so that small articles do not wait behind them.
    LargeNews(Vec<ShortKey>),
}

/// A message from either side, while two members send each other the notices that the other lacks.
#[derive(Debug, Serialize, Deserialize)]
pub enum Trade {
    /// How far this side has come in each thread. The other side answers with any number of [`Trade::Notices`], then
    /// [`Trade::End`].
    Heads(Vec<(Thread, Head)>),
    /// Must-arrive notices of one sender, in order, with the chain that proves that the sender is a member.
    Notices(Chain, Vec<Notice>),
    /// This side has no more notices to send.
    End,
}
