//! Everything that exchanges articles with the world outside the mesh: news servers, programs and mail.

pub(crate) mod client;
pub mod control;
pub(crate) mod inbound;
pub mod mail;
pub(crate) mod mailer;
pub(crate) mod outbound;
pub(crate) mod pull;
pub(crate) mod site;
pub mod subscribers;
pub(crate) mod worker;
