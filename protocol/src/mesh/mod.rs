//! What members of a federation say to each other, and how they prove that they are members.

mod address;
mod batch;
mod identity;
mod membership;
mod message;
mod notice;
mod ordering;
mod revocation;
mod ticket;

pub use address::{Address, MAX_ADDRESSES};
pub use batch::{Batch, Parcel};
pub use identity::{Identity, NodeId};
pub use membership::{AdmitHash, BrokenChain, Chain, Grant};
pub use message::{
    Greeting, Hello, MAX_FRAME_BYTES, MAX_HELLO_BYTES, Malformed, PROTOCOL, Purpose, Refusal, Request, Response, Size,
    Terms, Trade, decode, encode,
};
pub use notice::{MAX_NOTICE_BYTES, Notice, Position, Thread};
pub use ordering::{Head, Inbox, MAX_SET, Outbox, Place};
pub use revocation::{Revocations, Revoke, Tenure};
pub use ticket::{BadTicket, Secret, Ticket};

/// The most that any node may set its article limit to.
pub const MAX_ARTICLE_BYTES: usize = 64 << 20;
