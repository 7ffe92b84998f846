//! Writes a run. Each file gets its name only once it is whole and durable, and the run counts once its last has.

use std::{
    io::{self, BufWriter, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::{
    block::{BlockBuilder, Value},
    filter::{KeyHash, filter_of},
    layout::{Layout, Layouts, kind_of},
    run_format::{BlockEntry, Contents, Section, checksum},
    run_names::earlier_file,
};
use crate::base::{
    disk,
    error::{At, Result},
};

const ZSTD_LEVEL: i32 = 3;

pub(super) struct RunWriter {
    file: FileWriter,
    earlier: EarlierFiles,
}

/// The files of an unfinished run. Dropping this deletes them.
struct EarlierFiles(Vec<PathBuf>);

impl Drop for EarlierFiles {
    fn drop(&mut self) {
        for path in &self.0 {
            disk::remove(path).ok();
        }
    }
}

impl RunWriter {
    pub(super) fn create(path: &Path, layouts: &Layouts) -> Result<Self> {
        Ok(Self { file: FileWriter::create(path, layouts, 0)?, earlier: EarlierFiles(Vec::new()) })
    }

    /// Keys must come in ascending order.
    pub(super) fn push(&mut self, key: &[u8], value: Value<&[u8]>) -> Result<()> {
        let FileWriter { output, layouts, contents, .. } = &self.file;
        if output.written >= layouts.file_bytes {
            let path = earlier_file(&output.path, contents.earlier_files);
            let next = FileWriter::create(&output.path, layouts, contents.earlier_files + 1)?;
            self.earlier.0.push(path.clone());
            std::mem::replace(&mut self.file, next).finish(&path)?;
        }
        self.file.push(key, value)
    }

    pub(super) fn finish(mut self) -> Result<()> {
        // The last file may get its name even if finishing it fails, so the others must stay from here on.
        self.earlier.0.clear();
        let path = self.file.output.path.clone();
        self.file.finish(&path)
    }
}

/// Writes one file of a run.
pub(super) struct FileWriter {
    output: Output,
    layouts: Layouts,
    contents: Contents,
    section: Option<SectionWriter>,
}

impl FileWriter {
    /// Starts a file in the folder of `path`.
    pub(super) fn create(path: &Path, layouts: &Layouts, earlier_files: usize) -> Result<Self> {
        let output = Output {
            path: path.to_owned(),
            draft: BufWriter::with_capacity(1 << 20, disk::open_draft_of(path)?),
            written: 0,
            compressor: zstd::bulk::Compressor::new(ZSTD_LEVEL).at(path)?,
        };
        let contents = Contents { earlier_files, sections: Vec::new() };
        Ok(Self { output, layouts: layouts.clone(), contents, section: None })
    }

    /// Keys must come in ascending order.
    pub(super) fn push(&mut self, key: &[u8], value: Value<&[u8]>) -> Result<()> {
        let kind = kind_of(key);
        if self.section.as_ref().is_some_and(|section| section.kind != kind) {
            self.end_section()?;
        }
        let start_section = || SectionWriter::new(key, self.layouts.of(kind), self.output.written);
        self.section.get_or_insert_with(start_section).push(key, value, &mut self.output)
    }

    fn end_section(&mut self) -> Result<()> {
        if let Some(section) = self.section.take() {
            self.contents.sections.push(section.finish(&mut self.output)?);
        }
        Ok(())
    }

    pub(super) fn finish(mut self, path: &Path) -> Result<()> {
        self.end_section()?;
        let Self { mut output, contents, .. } = self;
        let contents_start = output.written;
        output.write(&postcard::to_stdvec(&contents).expect("postcard can write any value whose length is known"))?;
        output.draft.write_all(&((output.written - contents_start) as u64).to_le_bytes()).at(path)?;
        disk::publish(output.draft.into_inner().map_err(io::IntoInnerError::into_error).at(path)?, path)
    }
}

struct Output {
    path: PathBuf,
    draft: BufWriter<NamedTempFile>,
    written: usize,
    compressor: zstd::bulk::Compressor<'static>,
}

impl Output {
    /// Writes bytes and their checksum. Gives where the bytes are in the file.
    fn write(&mut self, bytes: &[u8]) -> Result<Range<usize>> {
        let place = self.written..self.written + bytes.len();
        let checksum = checksum(bytes);
        self.draft.write_all(bytes).at(&self.path)?;
        self.draft.write_all(&checksum).at(&self.path)?;
        self.written += bytes.len() + checksum.len();
        Ok(place)
    }
}

/// Writes the rows of one kind.
struct SectionWriter {
    kind: u8,
    layout: Layout,
    first_key: Vec<u8>,
    blocks_start: usize,
    block: BlockBuilder,
    last_keys: Vec<u8>,
    entries: Vec<u8>,
    hashes: Vec<KeyHash>,
}

impl SectionWriter {
    fn new(first_key: &[u8], layout: Layout, blocks_start: usize) -> Self {
        Self {
            kind: kind_of(first_key),
            layout,
            first_key: first_key.to_vec(),
            blocks_start,
            block: BlockBuilder::default(),
            last_keys: Vec::new(),
            entries: Vec::new(),
            hashes: Vec::new(),
        }
    }

    fn push(&mut self, key: &[u8], value: Value<&[u8]>, output: &mut Output) -> Result<()> {
        if self.layout.is_filtered {
            self.hashes.push(KeyHash::of(key));
        }
        self.block.push(key, value);
        if self.block.bytes().len() >= self.layout.block_bytes {
            self.write_block(output)?;
        }
        Ok(())
    }

    fn write_block(&mut self, output: &mut Output) -> Result<()> {
        if self.layout.is_compressed {
            let compressed = output.compressor.compress(self.block.bytes()).at(&output.path)?;
            output.write(&compressed)?;
        } else {
            output.write(self.block.bytes())?;
        }
        self.last_keys.extend_from_slice(self.block.last_key());
        self.entries.extend(BlockEntry { block_end: output.written, key_end: self.last_keys.len() }.to_bytes());
        self.block.clear();
        Ok(())
    }

    fn finish(mut self, output: &mut Output) -> Result<Section> {
        if !self.block.bytes().is_empty() {
            self.write_block(output)?;
        }
        Ok(Section {
            kind: self.kind,
            is_compressed: self.layout.is_compressed,
            first_key: self.first_key,
            blocks_start: self.blocks_start,
            last_keys: output.write(&self.last_keys)?,
            entries: output.write(&self.entries)?,
            filter: output.write(&filter_of(&self.hashes))?,
        })
    }
}
