//! The `Store`, which owns a data directory, and the ways to change it: committing articles and journalling changes.

pub(crate) mod allowance;
pub(crate) mod arrival;
pub(crate) mod cancels;
pub(crate) mod change;
pub(crate) mod commit;
pub(crate) mod decoding;
pub(crate) mod derived;
pub(crate) mod ledger;
pub(crate) mod lookup;
pub(crate) mod memos;
pub(crate) mod notes;
pub(crate) mod outlines;
pub(crate) mod peer_memory;
pub(crate) mod plan;
pub(crate) mod put_off;
pub(crate) mod search_index;
pub(crate) mod size_limit;
pub(crate) mod state;
pub(crate) mod withheld;
