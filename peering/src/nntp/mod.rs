//! This node among other news servers: feeding them, being fed, and pulling from them.

mod backlog;
mod client;
mod delivery;
mod endpoint;
mod jobs;
mod lists;
mod offer;
mod outfeeds;
mod own_posts;
mod pool;
mod pull;
mod survey;
mod tls;
mod transit;

pub use client::{ClientError, Dialer};
pub(crate) use delivery::CHECKPOINT;
pub use delivery::{DeliveryStatus, Tallies};
pub use endpoint::{Credentials, Endpoint, ServerAddress};
pub use outfeeds::Outfeeds;
pub use own_posts::{PostFate, RefusedPost};
pub use pull::{Pull, PullOptions, PullReport, Shortfall, Shortfalls};
pub use tls::{crypto, read_certificates};
pub use transit::{Offer, Transit};
