//! This node as a client of other news servers: feeding them, and pulling from them.

mod backlog;
mod client;
mod delivery;
mod endpoint;
mod jobs;
mod offer;
mod outfeeds;
mod pool;
mod pull;
mod survey;
mod tls;

pub use client::ClientError;
pub(crate) use delivery::CHECKPOINT;
pub use delivery::{DeliveryStatus, Tallies};
pub use endpoint::{Credentials, Endpoint, ServerAddress};
pub use outfeeds::Outfeeds;
pub use pull::{Pull, PullOptions, PullReport};
pub use tls::{crypto, read_certificates};
