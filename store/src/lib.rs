//! Compeer's archive, its index, and the archive formats that it reads and writes.
//!
//! A [`Store`] owns one data directory. Articles enter by [`Store::commit`] and leave by a [`View`].
//! The formats on disk are specified in `docs/storage-format.md`.

mod archive;
mod base;
pub mod follow;
mod formats;
mod index;
mod maintenance;
pub mod search;
mod store;
mod view;

#[cfg(feature = "fuzzing")]
pub use archive::fuzzing::read_as_pack_and_table;
pub use archive::{
    backup::{Copied, restore},
    bucket_settings::BucketSettings,
    event::{Listing, Posting, Removal},
    findings::Findings,
    memory::MemoryDisk,
    record::Origin,
};
pub use base::{
    advance::Advance,
    disk::write_whole,
    error::{Error, Result},
    position::{Mark, Seq},
};
pub use formats::{export, import};
pub use index::{
    kv::{
        order::Order,
        row_key::{KeyBytes, RowKey},
    },
    rows::Totals,
};
pub use maintenance::{damage::Damaged, pruning::Overgrowth, purge::Purged};
pub use store::{
    arrival::{Arrival, Outcome},
    change::Change,
    derived::{Access, Derived},
    lookup::Fate,
    outlines::FiledOutline,
    peer_memory::PeerMemory,
    state::Store,
};
pub use view::{
    chunks::{Chunk, ChunkedArticle},
    citations::CitedShare,
    elsewhere::Elsewhere,
    givers::GivenCopy,
    heading::Heading,
    opening::OpenedGroup,
    scoped::{Found, Group, Handle, Row, Stored, View},
    variants::{CopyFate, Variant},
};

#[cfg(test)]
mod tests;
