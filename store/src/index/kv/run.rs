//! Reads a run, whose rows are split by key over one or more files.

use std::{ops::Range, path::Path, sync::Arc};

use byteview::ByteView;

use super::{
    block::{BlockRows, FoundRow, Value},
    layout::{Layouts, kind_of},
    order::Order,
    read_ahead::read_ahead,
    run_file::RunFile,
    run_names::earlier_file,
    section::{BlockCache, Section},
};
use crate::base::error::{Error, Result};

pub(super) struct Run {
    /// The files, in order of key. There is at least one.
    files: Vec<Arc<RunFile>>,
    /// For each kind, the sections of all files, in order of key.
    sections: [Vec<Section>; 256],
}

impl Run {
    pub(super) fn open(path: &Path, layouts: &Layouts) -> Result<Self> {
        let last = RunFile::open(path, layouts)?;
        let mut files = Vec::new();
        for position in 0..last.earlier_files {
            let earlier = earlier_file(path, position);
            if !earlier.exists() {
                return Err(Error::Index(format!("{earlier:?} is missing")));
            }
            files.push(Arc::new(RunFile::open(&earlier, layouts)?));
        }
        files.push(Arc::new(last));
        Ok(Self::of(files))
    }

    pub(super) fn of(files: Vec<Arc<RunFile>>) -> Self {
        let mut sections = [const { Vec::new() }; 256];
        for section in files.iter().flat_map(|file| &file.sections) {
            sections[usize::from(section.kind)].push(section.clone());
        }
        Self { files, sections }
    }

    pub(super) fn files(&self) -> &[Arc<RunFile>] {
        &self.files
    }

    pub(super) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.length).sum()
    }

    /// The position of the only file that can have a key.
    pub(super) fn file_for(&self, key: &[u8]) -> usize {
        self.files[1..].partition_point(|file| file.first_key() <= key)
    }

    fn sections_of(&self, kind: u8) -> &[Section] {
        &self.sections[usize::from(kind)]
    }

    /// The sections that may have keys from `first` to `last`, which must be of one kind.
    pub(super) fn sections_between(&self, first: &[u8], last: &[u8]) -> &[Section] {
        let sections = self.sections_of(kind_of(first));
        &sections[positions_between(sections, first, last)]
    }

    /// The only section that can have a key.
    pub(super) fn section_for(&self, key: &[u8]) -> Option<&Section> {
        let sections = self.sections_of(kind_of(key));
        let later = sections.get(1..)?;
        Some(&sections[later.partition_point(|section| *section.first_key <= *key)])
    }

    /// Gives `None` if the run says nothing about the key.
    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Value<ByteView>>> {
        self.section_for(key).map_or(Ok(None), |section| section.get(key, None))
    }
}

fn positions_between(sections: &[Section], first: &[u8], last: &[u8]) -> Range<usize> {
    let start = sections.partition_point(|section| *section.last_key < *first);
    start..start + sections[start..].partition_point(|section| *section.first_key <= *last)
}

/// One block of a run, with all its rows.
pub(super) struct WholeBlock<'a> {
    pub(super) rows: &'a ByteView,
    pub(super) first_key: &'a [u8],
    pub(super) last_key: &'a [u8],
    section: &'a Section,
    position: usize,
}

impl WholeBlock<'_> {
    /// The block as it lies in its file.
    pub(super) fn stored(&self) -> Result<&[u8]> {
        self.section.stored(self.position)
    }
}

/// Goes through the rows of one run between two keys, a block at a time.
pub(super) struct RunScan {
    run: Arc<Run>,
    first: ByteView,
    last: ByteView,
    order: Order,
    cache: Option<Arc<BlockCache>>,
    /// The sections that have not been begun.
    sections: Range<usize>,
    section: usize,
    /// The blocks of the present section that have not been read.
    blocks: Range<usize>,
    block: usize,
    has_loaded: bool,
    rows: BlockRows,
    /// Whether the rest of the present block may have keys below `first`, and whether it may have keys above `last`.
    may_be_below: bool,
    may_be_above: bool,
    /// A block can be read only upwards. So a scan downwards gathers the block's rows here, and gives the last first.
    gathered: Vec<FoundRow>,
}

impl RunScan {
    /// Scans the rows from `first` to the end of its kind. It uses no cache, where it would push out the blocks that
    /// readers use.
    pub(super) fn rest_of_kind(run: &Arc<Run>, first: &[u8]) -> Option<Self> {
        let last_section = run.sections_of(kind_of(first)).last()?;
        Some(Self::new(run, first, &last_section.last_key, Order::Up, None))
    }

    /// Both keys must be of one kind.
    pub(super) fn new(
        run: &Arc<Run>,
        first: &[u8],
        last: &[u8],
        order: Order,
        cache: Option<&Arc<BlockCache>>,
    ) -> Self {
        Self {
            run: run.clone(),
            first: first.into(),
            last: last.into(),
            order,
            cache: cache.cloned(),
            sections: positions_between(run.sections_of(kind_of(first)), first, last),
            section: 0,
            blocks: 0..0,
            block: 0,
            has_loaded: false,
            rows: BlockRows::default(),
            may_be_below: false,
            may_be_above: false,
            gathered: Vec::new(),
        }
    }

    /// Goes on to the next row, and gives whether there is one.
    pub(super) fn advance(&mut self) -> Result<bool> {
        loop {
            let has_row = if self.order == Order::Up { self.advance_in_block()? } else { self.go_back_in_block() };
            if has_row {
                return Ok(true);
            }
            if let Some(block) = self.order.take_next(&mut self.blocks) {
                self.read_ahead_if_long();
                self.load(block)?;
            } else if let Some(section) = self.order.take_next(&mut self.sections) {
                self.section = section;
                self.blocks = self.section().blocks_between(&self.first, &self.last);
            } else {
                return Ok(false);
            }
        }
    }

    pub(super) fn key(&self) -> &[u8] {
        &self.rows.row.key
    }

    pub(super) fn value(&self) -> Value<&[u8]> {
        self.rows.value()
    }

    /// The present block, if the present row is its first. This is for a scan upwards to the end of a kind.
    pub(super) fn whole_block(&self) -> Option<WholeBlock<'_>> {
        let rows = self.rows.all_if_at_first()?;
        let section = self.section();
        let last_key = section.last_key_of(self.block);
        Some(WholeBlock { rows, first_key: self.key(), last_key, section, position: self.block })
    }

    /// Makes the next row the first of the next block.
    pub(super) fn skip_rest_of_block(&mut self) {
        self.rows.begin(ByteView::default());
    }

    fn section(&self) -> &Section {
        &self.run.sections_of(kind_of(&self.first))[self.section]
    }

    fn advance_in_block(&mut self) -> Result<bool> {
        while self.rows.advance()? {
            self.may_be_below = self.may_be_below && *self.key() < *self.first;
            if !self.may_be_below {
                return Ok(!self.may_be_above || *self.key() <= *self.last);
            }
        }
        Ok(false)
    }

    fn go_back_in_block(&mut self) -> bool {
        let Some(row) = self.gathered.pop() else { return false };
        self.rows.row = row;
        true
    }

    /// A scan that has gone through one block is likely to want more. Only overviews are enough work to hand over.
    fn read_ahead_if_long(&self) {
        let is_long = self.has_loaded && self.order == Order::Up && self.section().has_overviews();
        if let Some(cache) = self.cache.as_ref().filter(|_| is_long) {
            read_ahead(self.section(), self.blocks.clone(), cache);
        }
    }

    fn load(&mut self, block: usize) -> Result<()> {
        self.block = block;
        self.has_loaded = true;
        self.rows.begin(self.section().rows_of(block, self.cache.as_deref())?);
        self.may_be_below = true;
        self.may_be_above = *self.section().last_key_of(block) > *self.last;
        if self.order == Order::Down {
            while self.advance_in_block()? {
                self.gathered.push(self.rows.row.clone());
            }
        }
        Ok(())
    }
}
