//! NNTP's syntax (RFC 3977 and its extensions).

mod block;
mod command;
mod deflate;

pub use block::{Block, BlockReader, LineEnd, write_stuffed};
pub use command::{Command, CommandError, List, MAX_COMMAND_BYTES, NumberRange, Part, Pick, Span};
pub use deflate::{Deflate, Inflated};
