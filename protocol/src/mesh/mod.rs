//! What members of a federation say to each other, and how they prove that they are members.

mod batch;
mod identity;
mod membership;
mod message;
mod ticket;

pub use batch::{Batch, Parcel};
pub use identity::{Identity, NodeId};
pub use membership::{BrokenChain, Chain, Grant};
pub use message::{
    Greeting, Hello, MAX_ADDRESSES, MAX_FRAME_BYTES, MAX_HELLO_BYTES, Malformed, PROTOCOL, Purpose, Refusal, Request,
    Response, Size, decode, encode,
};
pub use ticket::{BadTicket, Secret, Ticket};

/// The most that any node may set its article limit to.
pub const MAX_ARTICLE_BYTES: usize = 64 << 20;
