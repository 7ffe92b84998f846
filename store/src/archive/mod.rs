//! What must never be lost: packs of articles, and the journal of everything else.

mod event;
mod files;
mod journal;
mod member;
mod memory;
mod packs;
mod record;
mod seal;
mod table;

use std::{collections::BTreeSet, path::Path};

pub(crate) use event::{Event, Frame};
pub use event::{Listing, Posting, Removal};
pub(crate) use files::Files;
use journal::Journal;
pub use memory::MemoryDisk;
use packs::Packs;
pub(crate) use record::{Header, Kind, Numbers, Record};
pub use record::{Origin, Seq};
pub(crate) use table::{ContentPrefix, content_prefix};

use crate::{Result, disk};

/// A record or, if it is lost, the numbers that it had.
pub(crate) type Replayed = std::result::Result<Record, Numbers>;

/// Records and frames. Whatever is appended is durable on return. There is one writer at a time.
pub(crate) trait Archive: Send + Sync {
    /// Ends recovery. The next record comes after `last`, even if that one is lost.
    fn resume_after(&self, last: Seq) -> Result<()>;
    fn last_seq(&self) -> Seq;
    /// They must be numbered on from the last.
    fn append(&self, records: &[(&Header, &[u8])]) -> Result<()>;
    fn read(&self, seq: Seq) -> Result<Record>;
    /// Visits the records after `after`, in order.
    fn replay(&self, after: Seq, visit: &mut dyn FnMut(Seq, Replayed) -> Result<()>) -> Result<()>;
    fn last_frame(&self) -> u64;
    fn append_frame(&self, frame: &Frame) -> Result<()>;
    fn frames_after(&self, n: u64) -> Box<dyn Iterator<Item = Result<Frame>> + '_>;
    /// Puts all that has been appended into its lasting form.
    fn seal(&self) -> Result<()>;
    /// Erases sealed records.
    fn erase(&self, records: &BTreeSet<Seq>) -> Result<()>;
    fn free_bytes(&self) -> Result<u64>;
}

/// Keeps bytes that recovery is about to drop, in case a person can make something of them.
fn keep_damaged(archive: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let folder = archive.join("damaged");
    let path = folder.join(format!("{name}.{}", &blake3::hash(bytes).to_hex()[..16]));
    tracing::warn!("{name} was cut short or damaged; the bytes in question are kept in {path:?}");
    disk::make_folder(&folder)?;
    disk::write_whole(&path, bytes)
}
