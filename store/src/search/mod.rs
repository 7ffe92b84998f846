//! Full-text search, and the lists of threads and authors that come from the same index.
//!
//! The index is derived, and may lag. It only ever proposes articles: the [`View`](crate::View) decides.

pub(crate) mod counts;
pub(crate) mod cursor;
pub(crate) mod everywhere;
pub(crate) mod indexing;
pub(crate) mod matching;
pub(crate) mod part;
pub(crate) mod part_filter;
pub(crate) mod plan;
pub(crate) mod query;
pub(crate) mod results;
pub(crate) mod rethreading;
pub(crate) mod sifting;
pub(crate) mod snapshot;
pub(crate) mod snippet;
pub(crate) mod syntax;
pub(crate) mod term_range;
pub(crate) mod threads;
pub(crate) mod tokens;
pub(crate) mod values;
pub(crate) mod window;

pub use everywhere::WideResults;
pub use query::{BadQuery, Query, ThreadId};
pub use results::{Ranking, Results};
pub use sifting::Lacking;
pub use snippet::Piece;
pub use threads::{Conversation, Conversations, MAX_THREAD, Relative, ThreadOrder, Threads};

#[cfg(test)]
mod tests;
