//! Writes a run. Each file gets its name only once it is whole and durable, and the run counts once its last has.

use std::{
    io::{self, BufWriter, Write},
    ops::Range,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::{
    block::{BlockBuilder, BlockRows, Value},
    filter::{KeyHash, filter_of},
    layout::{Layout, Layouts, kind_of},
    run::WholeBlock,
    run_file::RunFile,
    run_format::{BlockEntry, Contents, FORMAT, SectionParts, checksum},
    run_names::earlier_file,
    values::encode,
};
use crate::base::{
    disk,
    error::{At, Result},
};

const ZSTD_LEVEL: i32 = 3;
/// A file of small rows ends early, once the hashes that wait for its filter take about 8 MB of memory.
const MAX_WAITING_HASHES: usize = 1_000_000;

pub(super) struct RunWriter {
    file: FileWriter,
    earlier: EarlierFiles,
    lowest_key_to_come: Vec<u8>,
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
        let file = FileWriter::create(path, layouts, 0)?;
        Ok(Self { file, earlier: EarlierFiles(Vec::new()), lowest_key_to_come: Vec::new() })
    }

    /// Goes on after the files that a [suspended](Self::suspend) or killed writer has left, if there are any.
    pub(super) fn resume(path: &Path, layouts: &Layouts) -> Result<Self> {
        let paths = (0..).map(|position| earlier_file(path, position));
        let earlier = EarlierFiles(paths.take_while(|earlier| earlier.exists()).collect());
        let mut lowest_key_to_come = Vec::new();
        // Opening each file checks it. A zero byte after a key gives the lowest key above it.
        for earlier in &earlier.0 {
            lowest_key_to_come = [RunFile::open(earlier, layouts)?.last_key(), &[0]].concat();
        }
        Ok(Self { file: FileWriter::create(path, layouts, earlier.0.len())?, earlier, lowest_key_to_come })
    }

    /// The rows with lower keys had been written before this writer was made.
    pub(super) fn lowest_key_to_come(&self) -> &[u8] {
        &self.lowest_key_to_come
    }

    /// Keys must come in ascending order.
    pub(super) fn push(&mut self, key: &[u8], value: Value<&[u8]>) -> Result<()> {
        self.end_file_if_full()?;
        self.file.push(key, value)
    }

    /// Adds all rows of a block from another run of the same map.
    pub(super) fn push_block(&mut self, block: &WholeBlock<'_>) -> Result<()> {
        self.end_file_if_full()?;
        let (section, output) = self.file.section_for(block.first_key)?;
        section.push_block(block, output)
    }

    fn end_file_if_full(&mut self) -> Result<()> {
        let FileWriter { output, layouts, contents, section } = &self.file;
        let waiting_hashes = section.as_ref().map_or(0, |section| section.hashes.len());
        if output.written >= layouts.file_bytes || waiting_hashes >= MAX_WAITING_HASHES {
            let path = earlier_file(&output.path, contents.earlier_files);
            let next = FileWriter::create(&output.path, layouts, contents.earlier_files + 1)?;
            self.earlier.0.push(path.clone());
            std::mem::replace(&mut self.file, next).finish(&path)?;
        }
        Ok(())
    }

    /// Ends the writing, and leaves the files that are whole.
    pub(super) fn suspend(mut self) {
        self.earlier.0.clear();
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
        let (section, output) = self.section_for(key)?;
        section.push(key, value, output)
    }

    /// The section that is to take the row with this key next, and where it writes.
    fn section_for(&mut self, key: &[u8]) -> Result<(&mut SectionWriter, &mut Output)> {
        let kind = kind_of(key);
        if self.section.as_ref().is_some_and(|section| section.kind != kind) {
            self.end_section()?;
        }
        let start_section = || SectionWriter::new(key, self.layouts.of(kind), self.output.written);
        Ok((self.section.get_or_insert_with(start_section), &mut self.output))
    }

    fn end_section(&mut self) -> Result<()> {
        if let Some(section) = self.section.take() {
            self.contents.sections.push(section.finish(&mut self.output, self.layouts.filter_bits_per_key)?);
        }
        Ok(())
    }

    pub(super) fn finish(mut self, path: &Path) -> Result<()> {
        self.end_section()?;
        let Self { mut output, contents, .. } = self;
        let contents_start = output.written;
        output.write(&encode(&contents))?;
        let contents_bytes = (output.written - contents_start) as u32;
        output.draft.write_all([contents_bytes, FORMAT].map(u32::to_le_bytes).as_flattened()).at(path)?;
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
    last_list: Vec<u8>,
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
            last_list: Vec::new(),
        }
    }

    fn push(&mut self, key: &[u8], value: Value<&[u8]>, output: &mut Output) -> Result<()> {
        self.add_to_filter(key);
        self.block.push(key, value);
        if self.block.bytes().len() >= self.layout.block_bytes {
            self.end_block(output)?;
        }
        Ok(())
    }

    fn add_to_filter(&mut self, key: &[u8]) {
        if self.layout.is_filtered {
            self.hashes.push(KeyHash::of(key));
        }
        if let Some(list) = self.layout.list_of(key).filter(|&list| list != self.last_list) {
            self.hashes.push(KeyHash::of(list));
            list.clone_into(&mut self.last_list);
        }
    }

    /// Copies a block as it is stored, unless that would leave a block that is far from the layout's size.
    fn push_block(&mut self, block: &WholeBlock<'_>, output: &mut Output) -> Result<()> {
        let half = self.layout.block_bytes / 2;
        let mut rows = BlockRows::default();
        rows.begin(block.rows.clone());
        if !(half..self.layout.block_bytes * 2).contains(&block.rows.len()) {
            while rows.advance()? {
                self.push(&rows.row.key, rows.value(), output)?;
            }
            return Ok(());
        }
        // If too few rows wait to make a block of their own, they and this block's rows are written as one block.
        let is_joined = (1..half).contains(&self.block.bytes().len());
        while rows.advance()? {
            self.add_to_filter(&rows.row.key);
            if is_joined {
                self.block.push(&rows.row.key, rows.value());
            }
        }
        self.end_block(output)?;
        if !is_joined {
            output.write(block.stored()?)?;
            self.last_keys.extend_from_slice(block.last_key);
            self.add_entry(output);
        }
        Ok(())
    }

    /// Writes the rows that wait, if there are any.
    fn end_block(&mut self, output: &mut Output) -> Result<()> {
        if self.block.bytes().is_empty() {
            return Ok(());
        }
        let packed = self.layout.packing.pack(self.block.bytes(), &mut output.compressor).at(&output.path)?;
        output.write(&packed)?;
        self.last_keys.extend_from_slice(self.block.last_key());
        self.add_entry(output);
        self.block.clear();
        Ok(())
    }

    /// Notes where the block that has just been written ends, and where its last key does.
    fn add_entry(&mut self, output: &Output) {
        self.entries.extend(BlockEntry { block_end: output.written, key_end: self.last_keys.len() }.to_bytes());
    }

    fn finish(mut self, output: &mut Output, filter_bits_per_key: usize) -> Result<SectionParts> {
        self.end_block(output)?;
        Ok(SectionParts {
            kind: self.kind,
            first_key: self.first_key,
            blocks_start: self.blocks_start,
            last_keys: output.write(&self.last_keys)?,
            entries: output.write(&self.entries)?,
            filter: output.write(&filter_of(&self.hashes, filter_bits_per_key))?,
        })
    }
}
