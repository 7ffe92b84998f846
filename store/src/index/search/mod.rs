//! The search index's schema and files. Filling and querying it is the job of the top-level `search` module.

pub(crate) mod catalogue;
pub(crate) mod columns;
pub(crate) mod draft;
pub(crate) mod key_query;
pub(crate) mod rows;
pub(crate) mod rows_writer;
pub(crate) mod schema;
mod sorted_docs;
pub(crate) mod thread_members;
pub(crate) mod words;
