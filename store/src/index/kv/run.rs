//! Reads a run. The file is mapped into memory, so the system keeps what is used of it, and the heap holds none.

use std::{
    cell::RefCell,
    fs,
    ops::Range,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use byteview::ByteView;
use quick_cache::{Weighter, sync::Cache};
use tantivy::directory::{Directory, MmapDirectory, OwnedBytes};

use super::{
    block::{self, Value},
    filter::{KeyHash, may_contain},
    merge::{Order, Row},
    run_format::{BlockEntry, CHECKSUM_BYTES, Section, checked},
};
use crate::base::{
    disk,
    error::{At, Error, Result},
};

/// The most bytes of expanded blocks that one map keeps. The cache fills only with use.
const CACHE_BYTES: u64 = 64 << 20;

/// Compressed blocks that have been expanded, by the id of their run and their place in it.
pub(super) struct BlockCache(Cache<(u64, usize), Arc<Vec<u8>>, ByLength>);

#[derive(Clone)]
struct ByLength;

impl Weighter<(u64, usize), Arc<Vec<u8>>> for ByLength {
    fn weight(&self, _: &(u64, usize), block: &Arc<Vec<u8>>) -> u64 {
        block.capacity() as u64
    }
}

impl Default for BlockCache {
    fn default() -> Self {
        Self(Cache::with_weighter(4096, CACHE_BYTES, ByLength))
    }
}

pub(super) struct Run {
    /// No other run that this process has opened has the same id.
    id: u64,
    file: OwnedBytes,
    sections: Vec<Section>,
}

impl Run {
    /// Checks all but the blocks, each of which is checked when it is read.
    pub(super) fn open(path: &Path) -> Result<Self> {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        let file = map_into_memory(path)?;
        let cut_short = || Error::Index(format!("{path:?} is cut short"));
        let (before, list_bytes) = file.split_last_chunk().ok_or_else(cut_short)?;
        let list_start = before.len().checked_sub(u64::from_le_bytes(*list_bytes) as usize).ok_or_else(cut_short)?;
        let sections: Vec<Section> =
            postcard::from_bytes(checked(&file, list_start..before.len())?).map_err(|_| cut_short())?;
        for section in &sections {
            for part in [&section.last_keys, &section.entries, &section.filter] {
                checked(&file, part.start..part.end + CHECKSUM_BYTES)?;
            }
        }
        Ok(Self { id: OPENED.fetch_add(1, Ordering::Relaxed), file, sections })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.file.len() as u64
    }

    /// Each kind that the run has rows of, with their number.
    pub(super) fn row_counts(&self) -> impl Iterator<Item = (u8, u64)> {
        self.sections.iter().map(|section| (section.kind, section.rows))
    }

    fn section(&self, kind: u8) -> Option<SectionReader<'_>> {
        let section = self.sections.iter().find(|section| section.kind == kind)?;
        let file = self.file.as_slice();
        let (entries, _) = file[section.entries.clone()].as_chunks();
        Some(SectionReader { run: self, section, entries, last_keys: &file[section.last_keys.clone()] })
    }

    /// Gives `None` if the run says nothing about the key.
    pub(super) fn get(&self, key: &[u8], hash: KeyHash, cache: &BlockCache) -> Result<Option<Value<ByteView>>> {
        let Some(reader) = key.first().and_then(|&kind| self.section(kind)) else { return Ok(None) };
        if !may_contain(&self.file[reader.section.filter.clone()], hash) {
            return Ok(None);
        }
        let Some(block) = reader.blocks_between(key, key).next() else { return Ok(None) };
        reader.with_block(block, Some(cache), |rows| Ok(block::find(rows, key)?.map(|value| value.map(ByteView::new))))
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

#[derive(Clone, Copy)]
struct SectionReader<'a> {
    run: &'a Run,
    section: &'a Section,
    entries: &'a [[u8; BlockEntry::BYTES]],
    last_keys: &'a [u8],
}

impl<'a> SectionReader<'a> {
    /// Where a block's bytes and its last key start, which is where those of the block before end.
    fn entry_before(self, block: usize) -> BlockEntry {
        match block.checked_sub(1) {
            Some(before) => BlockEntry::from_bytes(&self.entries[before]),
            None => BlockEntry { block_end: self.section.blocks_start, key_end: 0 },
        }
    }

    fn last_key(self, block: usize) -> &'a [u8] {
        &self.last_keys[self.entry_before(block).key_end..self.entry_before(block + 1).key_end]
    }

    /// The first block from `low` on whose last key is not below `key`, or the number of blocks if there is none.
    fn first_block_reaching(self, key: &[u8], mut low: usize) -> usize {
        let mut high = self.entries.len();
        while low < high {
            let middle = low.midpoint(high);
            if self.last_key(middle) < key { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The blocks that may have keys from `first` to `last`.
    fn blocks_between(self, first: &[u8], last: &[u8]) -> Range<usize> {
        let count = self.entries.len();
        if *last < self.section.first_key[..] || first > self.last_key(count - 1) {
            return 0..0;
        }
        let start = self.first_block_reaching(first, 0);
        let end = if last <= self.last_key(start) { start } else { self.first_block_reaching(last, start) };
        start..count.min(end + 1)
    }

    /// Gives `read` the rows of a block, checked and expanded.
    fn with_block<T>(
        self,
        block: usize,
        cache: Option<&BlockCache>,
        read: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        let place = self.entry_before(block).block_end..self.entry_before(block + 1).block_end;
        let stored = || checked(&self.run.file, place.clone());
        if !self.section.is_compressed {
            return read(stored()?);
        }
        let Some(BlockCache(cache)) = cache else { return read(&expand(stored()?)?) };
        let rows = cache.get_or_insert_with(&(self.run.id, place.start), || expand(stored()?).map(Arc::new))?;
        read(&rows)
    }
}

fn expand(compressed: &[u8]) -> Result<Vec<u8>> {
    // Making a decompressor takes as long as expanding a block, so each thread keeps one.
    thread_local!(static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
    let garbled = || Error::Index("a compressed block is garbled".into());
    let length = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten().ok_or_else(garbled)?;
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress(compressed, length as usize))
        .map_err(|_| garbled())
}

/// Goes through the rows of one run between two keys, a block at a time.
pub(super) struct RunScan {
    run: Arc<Run>,
    first: ByteView,
    last: ByteView,
    order: Order,
    cache: Option<Arc<BlockCache>>,
    blocks: Range<usize>,
    /// The rows of the present block that have not been given yet, with the next one last.
    rows: Vec<Row>,
}

impl RunScan {
    /// Scans all rows of one kind, for a merge. It uses no cache, where it would push out the blocks that readers use.
    pub(super) fn of_kind(run: &Arc<Run>, kind: u8) -> Option<Self> {
        let reader = run.section(kind)?;
        Self::new(run, &[kind], reader.last_key(reader.entries.len() - 1), Order::Up, None)
    }

    /// Both keys must be of one kind. Gives `None` if the run plainly has no rows between them.
    pub(super) fn new(
        run: &Arc<Run>,
        first: &[u8],
        last: &[u8],
        order: Order,
        cache: Option<&Arc<BlockCache>>,
    ) -> Option<Self> {
        let blocks = run.section(*first.first()?)?.blocks_between(first, last);
        if blocks.is_empty() {
            return None;
        }
        Some(Self {
            run: run.clone(),
            first: first.into(),
            last: last.into(),
            order,
            cache: cache.cloned(),
            blocks,
            rows: Vec::new(),
        })
    }

    pub(super) fn next_row(&mut self) -> Result<Option<Row>> {
        while self.rows.is_empty() {
            let block = if self.order == Order::Up { self.blocks.next() } else { self.blocks.next_back() };
            let Some(block) = block else { return Ok(None) };
            self.load(block)?;
        }
        Ok(self.rows.pop())
    }

    fn load(&mut self, block: usize) -> Result<()> {
        let Self { run, first, last, rows, cache, order, .. } = self;
        let reader = run.section(first[0]).expect("the scan was made for this section");
        let keep =
            |key: &[u8], value: Value<&[u8]>| rows.push(Row { key: key.into(), value: value.map(ByteView::new) });
        reader.with_block(block, cache.as_deref(), |bytes| block::visit_range(bytes, first, last, keep))?;
        if *order == Order::Up {
            rows.reverse();
        }
        Ok(())
    }
}
