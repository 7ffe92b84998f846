//! Decodes MIME, for display, search and curation. Articles are always stored and relayed undecoded.

mod ascii;
pub(crate) mod decoded;
mod markup;
pub(crate) mod parser;
mod recode;
mod words;

pub use ascii::{encoded_words, in_ascii};
pub use decoded::{Attachment, Decoded};
pub use parser::parse_mime;
