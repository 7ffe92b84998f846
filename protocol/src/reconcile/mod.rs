//! Finds what one node lacks of another's holdings, at a cost in proportion to the difference.
//!
//! In one **exchange**, a [`Puller`] asks questions about cells of the pyramid, and a [`Responder`] answers them. The
//! articles that the answers name are **offers**, of which the puller fetches those that it lacks. Each side sees its
//! own node through [`Holdings`], already limited to the scope of the exchange.

mod bitmap;
pub(crate) mod error;
pub(crate) mod holdings;
mod limits;
pub(crate) mod messages;
pub(crate) mod plan;
pub(crate) mod puller;
pub(crate) mod responder;
pub(crate) mod salt;

pub use error::Error;
pub use holdings::{Holdings, Memory};
pub use messages::{Answer, Ask, Want};
pub use plan::Tuning;
pub use puller::{Puller, Step};
pub use responder::Responder;
pub use salt::Salt;

#[cfg(test)]
mod tests;
