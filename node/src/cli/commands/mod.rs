//! The terminal's half of each command: it reads the input, sends requests to the node, and prints the responses.
//!
//! The node's half is in the file of the same name in `service/operations`.

pub(crate) mod audit;
pub(crate) mod author;
pub(crate) mod backup;
pub(crate) mod coverage;
pub(crate) mod doctor;
pub(crate) mod export;
pub(crate) mod federation;
pub(crate) mod fetch;
pub(crate) mod group;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod invite;
pub(crate) mod join;
pub(crate) mod keep;
pub(crate) mod key;
pub(crate) mod leave;
pub(crate) mod library;
pub(crate) mod mail;
pub(crate) mod manifest;
pub(crate) mod member;
pub(crate) mod peer;
pub(crate) mod policy;
pub(crate) mod post;
pub(crate) mod pull;
pub(crate) mod reload;
pub(crate) mod retention;
pub(crate) mod retransfer;
pub(crate) mod scope;
pub(crate) mod search;
pub(crate) mod serve;
pub(crate) mod sim;
pub(crate) mod status;
pub(crate) mod steward;
pub(crate) mod subscriber;
pub(crate) mod sync;
pub(crate) mod takedown;
pub(crate) mod ticket;
pub(crate) mod top;
pub(crate) mod user;
pub(crate) mod variant;
pub(crate) mod verify;
pub(crate) mod why;
