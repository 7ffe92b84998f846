//! What must never be lost: packs of articles, and the journal of everything else.

mod event;
mod journal;
mod member;
mod packs;
mod record;
mod seal;
mod table;

use std::path::Path;

pub(crate) use event::{Event, Frame};
pub use event::{Listing, Posting, Removal};
pub(crate) use journal::Journal;
pub(crate) use packs::{OpenPack, Packs};
pub(crate) use record::{Header, Kind, Numbers, Record};
pub use record::{Origin, Seq};
pub(crate) use seal::Sealer;
pub(crate) use table::{ContentPrefix, content_prefix};

use crate::{Result, disk};

/// Keeps bytes that recovery is about to drop, in case a person can make something of them.
fn keep_damaged(archive: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    let folder = archive.join("damaged");
    let path = folder.join(format!("{name}.{}", &blake3::hash(bytes).to_hex()[..16]));
    tracing::warn!("{name} was cut short or damaged; the bytes in question are kept in {path:?}");
    disk::make_folder(&folder)?;
    disk::write_whole(&path, bytes)
}
