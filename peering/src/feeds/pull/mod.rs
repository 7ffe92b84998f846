//! Backfills from a reader server: compares overviews, and fetches what is lacking.

pub(crate) mod bookmark;
pub(crate) mod catalog;
pub(crate) mod context;
pub(crate) mod fetch;
pub(crate) mod gaps;
pub(crate) mod group;
pub(crate) mod lists;
pub(crate) mod options;
pub(crate) mod pool;
pub(crate) mod report;
pub(crate) mod run;
pub(crate) mod survey;
