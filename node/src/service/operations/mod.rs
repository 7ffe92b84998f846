//! What a node can be asked to do. Each operation is a request type, with the type of its response.
//!
//! A request derives clap's traits where it has the same fields as its command, so the doc comments on those fields are
//! that command's help. Nothing here prints: `cli/commands` has a file of the same name for that.

pub(crate) mod absolute_path;
pub(crate) mod any_request;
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
pub(crate) mod invite;
pub(crate) mod join;
pub(crate) mod keep;
pub(crate) mod key;
pub(crate) mod leave;
pub(crate) mod login;
pub(crate) mod mail;
pub(crate) mod member;
pub(crate) mod metrics;
pub(crate) mod missing;
pub(crate) mod named_article;
pub(crate) mod naming;
pub(crate) mod operation;
pub(crate) mod part;
pub(crate) mod peer;
pub(crate) mod policy;
pub(crate) mod post;
pub(crate) mod prefer;
pub(crate) mod pull;
pub(crate) mod retention;
pub(crate) mod retransfer;
pub(crate) mod rivalry;
pub(crate) mod scenario;
pub(crate) mod scope;
pub(crate) mod search;
pub(crate) mod settings;
pub(crate) mod source;
pub(crate) mod status;
pub(crate) mod steward;
pub(crate) mod subscriber;
pub(crate) mod sync;
pub(crate) mod takedown;
mod telling;
pub(crate) mod ticket;
pub(crate) mod user;
pub(crate) mod variant;
pub(crate) mod verify;
pub(crate) mod why;
