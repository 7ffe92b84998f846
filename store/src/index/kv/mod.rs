//! An ordered map on disk, in which the index and curation keep their rows.
//!
//! Changes gather in memory (`pending.rs`, `pending_order.rs`). A flush writes them in order of key, as a run
//! (`run_writer.rs`, `run.rs`).
//! Runs are merged in the background, so that there are only a few (`runs.rs`). A large run is split by key into
//! several files (`run_file.rs`), which are never edited.
//! The map needs no log of its own, because the archive is one: a crash loses the changes since the last flush, and
//! they are worked out again.
//!
//! The first byte of a key is the row's kind. Each kind has its own section in a file (`section.rs`), with a
//! [`layout::Layout`] that suits how it is read.

pub(crate) mod block;
mod columns;
pub(crate) mod filter;
mod frozen;
pub(crate) mod layout;
pub(crate) mod map;
pub(crate) mod merge;
pub(crate) mod order;
pub(crate) mod packing;
pub(crate) mod pending;
mod pending_order;
mod read_ahead;
mod rewrite;
pub(crate) mod row_key;
pub(crate) mod run;
pub(crate) mod run_file;
pub(crate) mod run_format;
mod run_names;
pub(crate) mod run_writer;
pub(crate) mod runs;
pub(crate) mod search;
mod section;
pub(crate) mod table;
mod unfinished;
pub(crate) mod values;

#[cfg(test)]
mod tests;
