//! Reads one file of a run. It is mapped into memory, so the system keeps what is used of it, and the heap holds none.

use std::{
    cell::RefCell,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering},
};

use byteview::ByteView;
use quick_cache::{Weighter, sync::Cache};
use tantivy::directory::{Directory, MmapDirectory, OwnedBytes};

use super::{
    block::{self, Value},
    filter::{KeyHash, may_contain},
    layout::kind_of,
    run_format::{BlockEntry, CHECKSUM_BYTES, Contents, Section, checked},
};
use crate::base::{
    disk,
    error::{At, Error, Result},
};

/// The most bytes of expanded blocks that one map keeps. The cache fills only with use.
const CACHE_BYTES: u64 = 16 << 20;

/// Compressed blocks that have been expanded, by the id of their file and their place in it.
pub(super) struct BlockCache(Cache<(u64, usize), ByteView, ByLength>);

#[derive(Clone)]
struct ByLength;

impl Weighter<(u64, usize), ByteView> for ByLength {
    fn weight(&self, _: &(u64, usize), block: &ByteView) -> u64 {
        block.len() as u64
    }
}

impl Default for BlockCache {
    fn default() -> Self {
        Self(Cache::with_weighter(2048, CACHE_BYTES, ByLength))
    }
}

pub(super) struct RunFile {
    /// No other file that this process has opened has the same id.
    id: u64,
    pub(super) path: PathBuf,
    bytes: OwnedBytes,
    pub(super) contents: Contents,
}

impl RunFile {
    /// Checks all but the blocks, each of which is checked when it is read.
    pub(super) fn open(path: &Path) -> Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let bytes = map_into_memory(path)?;
        let cut_short = || Error::Index(format!("{path:?} is cut short"));
        let (before, length) = bytes.split_last_chunk().ok_or_else(cut_short)?;
        let start = before.len().checked_sub(u64::from_le_bytes(*length) as usize).ok_or_else(cut_short)?;
        let contents: Contents =
            postcard::from_bytes(checked(&bytes, start..before.len())?).map_err(|_| cut_short())?;
        for section in &contents.sections {
            for part in [&section.last_keys, &section.entries, &section.filter] {
                checked(&bytes, part.start..part.end.saturating_add(CHECKSUM_BYTES))?;
            }
        }
        Ok(Self { id: OPENED.fetch_add(1, Ordering::Relaxed), path: path.to_owned(), bytes, contents })
    }

    pub(super) fn length(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The file's lowest key. Only a run without any rows has a file without one.
    pub(super) fn first_key(&self) -> &[u8] {
        self.contents.sections.first().map_or(&[], |section| &section.first_key)
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = u8> {
        self.contents.sections.iter().map(|section| section.kind)
    }

    pub(super) fn section(&self, kind: u8) -> Option<SectionReader<'_>> {
        let section = self.contents.sections.iter().find(|section| section.kind == kind)?;
        Some(SectionReader { id: self.id, file: self.bytes.as_slice(), section })
    }

    /// Gives `None` if the file says nothing about the key.
    pub(super) fn get(&self, key: &[u8], hash: KeyHash, cache: Option<&BlockCache>) -> Result<Option<Value<ByteView>>> {
        let Some(reader) = self.section(kind_of(key)).filter(|reader| reader.may_have(hash)) else { return Ok(None) };
        let Some(block) = reader.blocks_between(key, key).next() else { return Ok(None) };
        let find_in = |rows: &[u8]| Ok(block::find(rows, key)?.map(|value| value.map(ByteView::new)));
        if reader.section.is_compressed {
            find_in(&reader.block(block, cache)?)
        } else {
            find_in(reader.stored(block)?)
        }
    }
}

/// tantivy's directory is used because it offers a safe way to map a file.
fn map_into_memory(path: &Path) -> Result<OwnedBytes> {
    let folder = fs::canonicalize(disk::folder_of(path)).at(path)?;
    let unavailable = |cause: &dyn ToString| Error::IndexUnavailable(cause.to_string());
    let directory = MmapDirectory::open(folder).map_err(|cause| unavailable(&cause))?;
    let file =
        directory.open_read(Path::new(path.file_name().unwrap_or_default())).map_err(|cause| unavailable(&cause))?;
    file.read_bytes().at(path)
}

/// Reads the rows of one kind in one file.
#[derive(Clone, Copy)]
pub(super) struct SectionReader<'a> {
    id: u64,
    file: &'a [u8],
    section: &'a Section,
}

impl<'a> SectionReader<'a> {
    fn may_have(self, hash: KeyHash) -> bool {
        may_contain(&self.file[self.section.filter.clone()], hash)
    }

    fn entries(self) -> &'a [[u8; BlockEntry::BYTES]] {
        self.file[self.section.entries.clone()].as_chunks().0
    }

    /// Where a block's bytes and its last key start, which is where those of the block before end.
    fn entry_before(self, block: usize) -> BlockEntry {
        match block.checked_sub(1) {
            Some(before) => BlockEntry::from_bytes(self.entries()[before]),
            None => BlockEntry { block_end: self.section.blocks_start, key_end: 0 },
        }
    }

    pub(super) fn last_key(self, block: usize) -> &'a [u8] {
        let last_keys = &self.file[self.section.last_keys.clone()];
        &last_keys[self.entry_before(block).key_end..self.entry_before(block + 1).key_end]
    }

    pub(super) fn highest_key(self) -> &'a [u8] {
        self.last_key(self.entries().len() - 1)
    }

    /// The first block from `low` on whose last key is not below `key`, or the number of blocks if there is none.
    fn first_block_reaching(self, key: &[u8], mut low: usize) -> usize {
        let mut high = self.entries().len();
        while low < high {
            let middle = low.midpoint(high);
            if self.last_key(middle) < key { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The blocks that may have keys from `first` to `last`.
    pub(super) fn blocks_between(self, first: &[u8], last: &[u8]) -> Range<usize> {
        if *last < self.section.first_key[..] || first > self.highest_key() {
            return 0..0;
        }
        let start = self.first_block_reaching(first, 0);
        let end = if last <= self.last_key(start) { start } else { self.first_block_reaching(last, start) };
        start..self.entries().len().min(end + 1)
    }

    /// Gives a block as it lies in the file, once it has been checked.
    fn stored(self, block: usize) -> Result<&'a [u8]> {
        checked(self.file, self.entry_before(block).block_end..self.entry_before(block + 1).block_end)
    }

    /// Gives the rows of a block, checked and expanded.
    pub(super) fn block(self, block: usize, cache: Option<&BlockCache>) -> Result<ByteView> {
        if !self.section.is_compressed {
            return self.stored(block).map(ByteView::new);
        }
        let Some(BlockCache(cache)) = cache else { return expand(self.stored(block)?) };
        cache.get_or_insert_with(&(self.id, self.entry_before(block).block_end), || expand(self.stored(block)?))
    }
}

fn expand(compressed: &[u8]) -> Result<ByteView> {
    // Making a decompressor takes as long as expanding a block, so each thread keeps one.
    thread_local!(static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
    let garbled = || Error::Index("a compressed block is garbled".into());
    let length = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten().ok_or_else(garbled)?;
    let mut rows = ByteView::builder(length as usize);
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress_to_buffer(compressed, &mut rows[..]))
        .map_err(|_| garbled())?;
    Ok(rows.freeze())
}
