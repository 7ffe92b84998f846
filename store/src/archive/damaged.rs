//! The folder `archive/damaged/`, which keeps the bytes that recovery is about to drop.

use std::{collections::BTreeSet, fs, io::Read, path::Path};

use compeer_protocol::ShortKey;
use flate2::bufread::GzDecoder;
use memchr::memmem;

use super::{
    chunk::{ChunkKind, MAGIC, MAX_CHUNK_BYTES},
    names::PackName,
};
use crate::base::{
    disk,
    error::{At, Result},
    position::Seq,
    traces::has_article,
};

const FOLDER: &str = "damaged";
const FROM: &str = "-from-";

/// Keeps bytes in case a person can make something of them.
pub(super) fn keep_damaged(archive: &Path, name: &str, bytes: &[u8]) -> Result<()> {
    keep_damaged_end(archive, name, 0, bytes)
}

/// Keeps the end of a file, from `offset` on. The offset is put in the name, since chunks are known by theirs.
pub(super) fn keep_damaged_end(archive: &Path, name: &str, offset: u64, bytes: &[u8]) -> Result<()> {
    let folder = archive.join(FOLDER);
    let from = if offset > 0 { format!("{FROM}{offset}") } else { String::new() };
    let path = folder.join(format!("{name}.{}{from}", &blake3::hash(bytes).to_hex()[..16]));
    tracing::warn!("{name} was cut short or damaged; the bytes in question are kept in {path:?}");
    disk::make_folder(&folder)?;
    disk::write_whole(&path, bytes)
}

/// Deletes the files that may hold the text of these articles, and gives how many it deleted.
/// Every file from one of `packs` goes, since damage may hide whose text it is.
/// Any other goes if it shows one of the articles.
pub(super) fn erase(archive: &Path, keys: &BTreeSet<ShortKey>, packs: &BTreeSet<Seq>) -> Result<u64> {
    let folder = archive.join(FOLDER);
    if !fs::exists(&folder).at(&folder)? {
        return Ok(0);
    }
    let mut erased = 0;
    for name in disk::names_in(&folder)? {
        // A file that is not from a pack is from the journal, which has no article text.
        let Some(pack) = name.rsplit_once('.').and_then(|(name, _hash)| PackName::parse(name, "gz")) else { continue };
        let offset = name.rsplit_once(FROM).and_then(|(_, offset)| offset.parse().ok()).unwrap_or(0);
        let path = folder.join(name);
        if packs.contains(&pack.first) || shows_article(&fs::read(&path).at(&path)?, offset, keys) {
            disk::remove(&path)?;
            erased += 1;
        }
    }
    disk::sync_folder(&folder)?;
    Ok(erased)
}

/// Whether one of the articles shows in the bytes as they are, or in as much of any chunk as can be inflated.
/// The bytes lay at `offset` in their pack.
fn shows_article(bytes: &[u8], offset: u64, keys: &BTreeSet<ShortKey>) -> bool {
    if has_article(bytes, keys) {
        return true;
    }
    // An article may be full of gzip files, so only what names its own offset, as a chunk does, is inflated.
    let mut next = 0;
    for start in memmem::find_iter(bytes, &MAGIC) {
        if start < next {
            continue;
        }
        let mut decoder = GzDecoder::new(&bytes[start..]);
        if decoder.header().and_then(|header| ChunkKind::of(header.comment()?, offset + start as u64)).is_none() {
            continue;
        }
        let mut text = Vec::new();
        if decoder.by_ref().take(MAX_CHUNK_BYTES).read_to_end(&mut text).is_ok() {
            next = bytes.len() - decoder.get_ref().len();
        }
        if has_article(&text, keys) {
            return true;
        }
    }
    false
}
