//! Compeer's archive, its index, and the archive formats that it reads and writes.
//!
//! A [`Store`] owns one data directory. Articles enter by [`Store::commit`] and leave by a [`View`].
//! The formats on disk are specified in `docs/storage-format.md`.

mod archive;
mod arrival;
mod cancels;
mod damage;
mod derived;
mod disk;
mod error;
pub mod export;
pub mod follow;
mod group_pages;
mod heading;
mod holdings;
pub mod import;
mod index;
mod ledger;
mod place;
mod pool;
mod pruning;
mod purge;
mod recovery;
pub mod search;
mod store;
mod traces;
mod upkeep;
mod variants;
mod view;
mod withheld;

#[cfg(feature = "fuzzing")]
pub use archive::fuzzing::read_as_pack_and_table;
pub use archive::{BucketSettings, Copied, Findings, Listing, MemoryDisk, Origin, Posting, Removal, Seq, restore};
pub use arrival::{Arrival, Outcome};
pub use damage::Damaged;
pub use derived::Derived;
pub use disk::write_whole;
pub use error::{Error, Result};
pub use heading::Heading;
pub use index::{Order, Totals};
pub use ledger::PeerMemory;
pub use pruning::Overgrowth;
pub use purge::Purged;
pub use store::{Change, Fate, Store};
pub use variants::Variant;
pub use view::{Found, Group, Handle, Mark, Row, Stored, View};

/// Is told how much of long work is done, and of how much. It ends the work by giving `false`.
pub type Advance<'a> = &'a dyn Fn(u64, u64) -> bool;

fn report(advance: Advance<'_>, done: usize, total: usize) -> Result<()> {
    advance(done as u64, total as u64).then_some(()).ok_or(Error::Interrupted)
}

#[cfg(test)]
mod tests;
