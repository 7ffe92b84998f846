//! Reads the rows of one kind in one file of a run.

use std::ops::Range;

use byteview::ByteView;
use quick_cache::{Weighter, sync::Cache};
use tantivy::directory::OwnedBytes;

use super::{
    block::{self, Value},
    filter::{KeyHash, may_contain},
    layout::Layouts,
    packing::Packing,
    run_format::{BlockEntry, SectionParts, checked},
    search::{first_not_below, fraction_between},
};
use crate::base::error::Result;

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

#[derive(Clone)]
pub(super) struct Section {
    pub(super) kind: u8,
    pub(super) first_key: ByteView,
    pub(super) last_key: ByteView,
    filter: OwnedBytes,
    entries: OwnedBytes,
    /// The last key of each block.
    last_keys: OwnedBytes,
    file: OwnedBytes,
    file_id: u64,
    blocks_start: usize,
    packing: Packing,
}

impl Section {
    /// The parts must have been checked.
    pub(super) fn new(file: &OwnedBytes, file_id: u64, parts: SectionParts, layouts: &Layouts) -> Self {
        let mut section = Self {
            kind: parts.kind,
            first_key: parts.first_key.into(),
            last_key: ByteView::default(),
            filter: file.slice(parts.filter),
            entries: file.slice(parts.entries),
            last_keys: file.slice(parts.last_keys),
            file: file.clone(),
            file_id,
            blocks_start: parts.blocks_start,
            packing: layouts.of(parts.kind).packing,
        };
        section.last_key = section.last_key_of(section.entries().len() - 1).into();
        section
    }

    pub(super) fn may_have(&self, hash: KeyHash) -> bool {
        may_contain(&self.filter, hash)
    }

    /// Gives `None` if the section says nothing about the key.
    pub(super) fn get(&self, key: &[u8], cache: Option<&BlockCache>) -> Result<Option<Value<ByteView>>> {
        if *key < *self.first_key || *key > *self.last_key {
            return Ok(None);
        }
        let block = self.first_block_reaching(key);
        let find_in = |rows: &[u8]| Ok(block::find(rows, key)?.map(|value| value.map(ByteView::new)));
        if self.is_plain() { find_in(self.stored(block)?) } else { find_in(&self.rows_of(block, cache)?) }
    }

    fn is_plain(&self) -> bool {
        matches!(self.packing, Packing::Plain)
    }

    fn entries(&self) -> &[[u8; BlockEntry::BYTES]] {
        self.entries.as_chunks().0
    }

    /// Where a block's bytes and its last key start, which is where those of the block before end.
    fn entry_before(&self, block: usize) -> BlockEntry {
        match block.checked_sub(1) {
            Some(before) => BlockEntry::from_bytes(self.entries()[before]),
            None => BlockEntry { block_end: self.blocks_start, key_end: 0 },
        }
    }

    pub(super) fn last_key_of(&self, block: usize) -> &[u8] {
        &self.last_keys[self.entry_before(block).key_end..self.entry_before(block + 1).key_end]
    }

    /// The first block whose last key is not below `key`, or the number of blocks if there is none.
    fn first_block_reaching(&self, key: &[u8]) -> usize {
        let count = self.entries().len();
        let guess = fraction_between(&self.first_key, key, &self.last_key) * count as f64;
        first_not_below(count, guess as usize, |block| self.last_key_of(block) < key)
    }

    /// The blocks that may have keys from `first` to `last`.
    pub(super) fn blocks_between(&self, first: &[u8], last: &[u8]) -> Range<usize> {
        if *last < *self.first_key || *first > *self.last_key {
            return 0..0;
        }
        let count = self.entries().len();
        let start = self.first_block_reaching(first);
        let end = first_not_below(count, start, |block| self.last_key_of(block) < last);
        start..count.min(end + 1)
    }

    /// Gives a block as it lies in the file, once it has been checked.
    pub(super) fn stored(&self, block: usize) -> Result<&[u8]> {
        checked(&self.file, self.entry_before(block).block_end..self.entry_before(block + 1).block_end)
    }

    pub(super) fn has_overviews(&self) -> bool {
        matches!(self.packing, Packing::InColumns(_))
    }

    fn name_in_cache(&self, block: usize) -> (u64, usize) {
        (self.file_id, self.entry_before(block).block_end)
    }

    pub(super) fn is_cached(&self, block: usize, BlockCache(cache): &BlockCache) -> bool {
        cache.contains_key(&self.name_in_cache(block))
    }

    /// Gives the rows of a block, checked and expanded.
    pub(super) fn rows_of(&self, block: usize, cache: Option<&BlockCache>) -> Result<ByteView> {
        let unpack = || self.packing.unpack(self.stored(block)?);
        match cache {
            Some(BlockCache(cache)) if !self.is_plain() => cache.get_or_insert_with(&self.name_in_cache(block), unpack),
            _ => unpack(),
        }
    }
}
