//! Writes a run. The file gets its name only once it is whole and durable.

use std::{
    io::{self, BufWriter, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::{
    block::{BlockBuilder, Value},
    filter::FilterBuilder,
    layout::Layout,
    run_format::{BlockEntry, Section, checksum},
};
use crate::base::{
    disk,
    error::{At, Result},
};

const ZSTD_LEVEL: i32 = 3;

pub(super) struct RunWriter {
    path: PathBuf,
    out: BufWriter<NamedTempFile>,
    written: usize,
    sections: Vec<Section>,
    compressor: zstd::bulk::Compressor<'static>,
}

/// Writes the rows of one kind. Call [`finish`](Self::finish) before the next kind is begun.
pub(super) struct SectionWriter<'a> {
    run: &'a mut RunWriter,
    kind: u8,
    layout: Layout,
    rows: u64,
    first_key: Vec<u8>,
    blocks_start: usize,
    block: BlockBuilder,
    last_keys: Vec<u8>,
    entries: Vec<u8>,
    filter: Option<FilterBuilder>,
}

impl RunWriter {
    pub(super) fn create(path: &Path) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            out: BufWriter::with_capacity(1 << 20, disk::open_draft_of(path)?),
            written: 0,
            sections: Vec::new(),
            compressor: zstd::bulk::Compressor::new(ZSTD_LEVEL).at(path)?,
        })
    }

    /// `max_rows` sets the size of the section's filter.
    pub(super) fn section(&mut self, kind: u8, layout: Layout, max_rows: u64) -> SectionWriter<'_> {
        SectionWriter {
            blocks_start: self.written,
            run: self,
            kind,
            layout,
            rows: 0,
            first_key: Vec::new(),
            block: BlockBuilder::default(),
            last_keys: Vec::new(),
            entries: Vec::new(),
            filter: layout.is_filtered.then(|| FilterBuilder::for_keys(max_rows)),
        }
    }

    /// Gives where the bytes are in the file, without their checksum.
    fn write_with_checksum(&mut self, bytes: &[u8]) -> Result<Range<usize>> {
        let place = self.written..self.written + bytes.len();
        let checksum = checksum(bytes);
        self.out.write_all(bytes).at(&self.path)?;
        self.out.write_all(&checksum).at(&self.path)?;
        self.written += bytes.len() + checksum.len();
        Ok(place)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let list_start = self.written;
        let list = postcard::to_stdvec(&self.sections).expect("postcard can write any value whose length is known");
        self.write_with_checksum(&list)?;
        self.out.write_all(&((self.written - list_start) as u64).to_le_bytes()).at(&self.path)?;
        let draft = self.out.into_inner().map_err(io::IntoInnerError::into_error).at(&self.path)?;
        disk::publish(draft, &self.path)
    }
}

impl SectionWriter<'_> {
    /// Keys must come in ascending order.
    pub(super) fn push(&mut self, key: &[u8], value: Value<&[u8]>) -> Result<()> {
        if self.rows == 0 {
            self.first_key = key.to_vec();
        }
        self.rows += 1;
        if let Some(filter) = &mut self.filter {
            filter.add(key);
        }
        self.block.push(key, value);
        if self.block.bytes().len() >= self.layout.block_bytes {
            self.write_block()?;
        }
        Ok(())
    }

    fn write_block(&mut self) -> Result<()> {
        if self.layout.is_compressed {
            let compressed = self.run.compressor.compress(self.block.bytes()).at(&self.run.path)?;
            self.run.write_with_checksum(&compressed)?;
        } else {
            self.run.write_with_checksum(self.block.bytes())?;
        }
        self.last_keys.extend_from_slice(self.block.last_key());
        self.entries.extend(BlockEntry { block_end: self.run.written, key_end: self.last_keys.len() }.to_bytes());
        self.block.clear();
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        if !self.block.bytes().is_empty() {
            self.write_block()?;
        }
        let last_keys = self.run.write_with_checksum(&self.last_keys)?;
        let entries = self.run.write_with_checksum(&self.entries)?;
        let filter = self.run.write_with_checksum(self.filter.as_ref().map_or(&[], FilterBuilder::bytes))?;
        let Self { run, kind, layout, rows, first_key, blocks_start, .. } = self;
        run.sections.push(Section {
            kind,
            is_compressed: layout.is_compressed,
            rows,
            first_key,
            blocks_start,
            last_keys,
            entries,
            filter,
        });
        Ok(())
    }
}
