//! Compeer's archive, its index, and the archive formats that it reads.
//!
//! A [`Store`] owns one data directory. Articles enter by [`Store::commit`] and leave by a [`View`].
//! The formats on disk are specified in `docs/storage-format.md`.

mod archive;
mod arrival;
mod derived;
mod disk;
mod error;
mod holdings;
pub mod import;
mod index;
mod ledger;
mod place;
mod pool;
mod recovery;
mod store;
mod upkeep;
mod view;
mod withheld;

pub use archive::{Listing, MemoryDisk, Origin, Posting, Removal, Seq};
pub use arrival::{Arrival, Outcome};
pub use derived::Derived;
pub use disk::write_whole;
pub use error::{Error, Result};
pub use index::{Order, Totals};
pub use ledger::PeerMemory;
pub use store::{Change, Store};
pub use view::{Found, Group, Handle, Mark, Row, Stored, View};

#[cfg(test)]
mod tests;
