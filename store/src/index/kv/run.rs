//! Reads a run, whose rows are split by key over one or more files.

use std::{ops::Range, path::Path, sync::Arc};

use byteview::ByteView;

use super::{
    block::{BlockRows, FoundRow, Value},
    filter::KeyHash,
    layout::kind_of,
    order::Order,
    run_file::{BlockCache, RunFile},
    run_names::earlier_file,
};
use crate::base::error::{Error, Result};

pub(super) struct Run {
    /// The files, in order of key. There is at least one.
    pub(super) files: Vec<Arc<RunFile>>,
}

impl Run {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let last = RunFile::open(path)?;
        let mut files = Vec::new();
        for position in 0..last.contents.earlier_files {
            let earlier = earlier_file(path, position);
            if !earlier.exists() {
                return Err(Error::Index(format!("{earlier:?} is missing")));
            }
            files.push(Arc::new(RunFile::open(&earlier)?));
        }
        files.push(Arc::new(last));
        Ok(Self { files })
    }

    /// A run that has the rows of one file alone.
    pub(super) fn of(file: &Arc<RunFile>) -> Arc<Self> {
        Arc::new(Self { files: vec![file.clone()] })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.files.iter().map(|file| file.length()).sum()
    }

    /// The position of the only file that can have a key.
    pub(super) fn file_for(&self, key: &[u8]) -> usize {
        self.files[1..].partition_point(|file| file.first_key() <= key)
    }

    /// Gives `None` if the run says nothing about the key.
    pub(super) fn get(&self, key: &[u8], hash: KeyHash, cache: Option<&BlockCache>) -> Result<Option<Value<ByteView>>> {
        self.files[self.file_for(key)].get(key, hash, cache)
    }
}

/// Goes through the rows of one run between two keys, a block at a time.
pub(super) struct RunScan {
    run: Arc<Run>,
    first: ByteView,
    last: ByteView,
    order: Order,
    cache: Option<Arc<BlockCache>>,
    /// The files that have not been begun.
    files: Range<usize>,
    file: usize,
    /// The blocks of the present file that have not been read.
    blocks: Range<usize>,
    rows: BlockRows,
    /// Whether the rest of the present block may have keys below `first`, and whether it may have keys above `last`.
    may_be_below: bool,
    may_be_above: bool,
    /// A block can be read only upwards. So a scan downwards gathers the block's rows here, and gives the last first.
    gathered: Vec<FoundRow>,
}

impl RunScan {
    /// Scans all rows of one kind. It uses no cache, where it would push out the blocks that readers use.
    pub(super) fn of_kind(run: &Arc<Run>, kind: u8) -> Option<Self> {
        let last_section = run.files.iter().rev().find_map(|file| file.section(kind))?;
        Some(Self::new(run, &[kind], last_section.highest_key(), Order::Up, None))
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
            files: run.file_for(first)..run.file_for(last) + 1,
            file: 0,
            blocks: 0..0,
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
                self.load(block)?;
            } else if let Some(file) = self.order.take_next(&mut self.files) {
                let section = self.run.files[file].section(kind_of(&self.first));
                self.file = file;
                self.blocks = section.map_or(0..0, |section| section.blocks_between(&self.first, &self.last));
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

    fn load(&mut self, block: usize) -> Result<()> {
        let section = self.run.files[self.file].section(kind_of(&self.first)).expect("the block is of this section");
        self.rows.begin(section.block(block, self.cache.as_deref())?);
        self.may_be_below = true;
        self.may_be_above = *section.last_key(block) > *self.last;
        if self.order == Order::Down {
            while self.advance_in_block()? {
                self.gathered.push(self.rows.row.clone());
            }
        }
        Ok(())
    }
}
