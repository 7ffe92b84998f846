//! Decodes MIME, for display, search and curation. Articles are always stored and relayed undecoded.

pub(crate) mod decoded;
pub(crate) mod parser;
mod recode;

pub use decoded::{Attachment, Decoded};
pub use parser::parse_mime;
