//! What members of a federation say to each other, and how they prove that they are members.

pub(crate) mod address;
pub(crate) mod batch;
pub(crate) mod council;
pub(crate) mod decision;
pub(crate) mod encoding;
pub(crate) mod identity;
pub(crate) mod membership;
pub(crate) mod message;
pub(crate) mod notice;
pub(crate) mod ordering;
pub(crate) mod revocation;
pub(crate) mod ticket;

pub use address::{Address, MAX_ADDRESSES};
pub use batch::{Batch, Parcel, WholeChunk};
pub use council::Council;
pub use decision::{Act, AdmitTag, Decision, DecisionHash, Vote};
pub use encoding::{Malformed, decode, decode_with_trailer, encode};
pub use identity::{Identity, NodeId};
pub use membership::{AdmitHash, BrokenChain, Chain, Grant};
pub use message::{
    Greeting, Hello, MAX_ARTICLE_BYTES, MAX_FRAME_BYTES, MAX_HELLO_BYTES, PROTOCOL, Purpose, Refusal, Request,
    Response, Size, Terms, Trade, Version,
};
pub use notice::{MAX_NOTICE_BYTES, Notice, Position, Thread};
pub use ordering::{Head, Inbox, MAX_SET, Outbox, Place};
pub use revocation::{Revocations, Revoke, Tenure};
pub use ticket::{BadTicket, Secret, Ticket};
