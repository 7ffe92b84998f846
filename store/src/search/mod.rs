//! Full-text search, and the lists of threads and authors that come from the same index.
//!
//! The index is derived, and may lag. It only ever proposes articles: the [`View`](crate::View) decides.

mod catalogue;
mod columns;
mod counts;
mod failure;
mod indexing;
mod matching;
mod query;
mod results;
mod snippet;
mod threads;
mod words;

pub(crate) use catalogue::Search;
pub use query::{BadQuery, Query};
pub use results::{Ranking, Results};
pub use snippet::Piece;
pub use threads::{Conversation, Conversations, MAX_THREAD, Relative, ThreadOrder};

#[cfg(test)]
mod tests;
