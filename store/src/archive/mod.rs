//! What must never be lost: packs of articles, and the journal of everything else.

pub(crate) mod backup;
pub(crate) mod bucket;
pub(crate) mod bucket_settings;
mod bundle;
pub(crate) mod cache_weight;
pub(crate) mod chunk;
pub(crate) mod damaged;
pub(crate) mod event;
pub(crate) mod files;
pub(crate) mod findings;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
pub(crate) mod interface;
pub(crate) mod journal;
pub(crate) mod local;
pub(crate) mod memory;
pub(crate) mod names;
mod pack_reader;
mod pack_writer;
pub(crate) mod packs;
pub(crate) mod publish;
pub(crate) mod read_only;
pub(crate) mod record;
mod rewrite;
mod scan;
pub(crate) mod seal;
pub(crate) mod state;
pub(crate) mod table;
