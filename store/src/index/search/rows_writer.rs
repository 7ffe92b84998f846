//! Writes a segment's file of [rows](super::rows), whenever tantivy makes or merges a segment.

use std::{any::Any, io::Write};

use rustc_hash::FxHashMap;
use tantivy::{
    DocId, PluginMergeContext, PluginWriter, PluginWriterContext, Segment, SegmentPlugin, TantivyDocument,
    TantivyError,
    directory::TerminatingWrite,
    index::SegmentComponent,
    indexer::DocIdMapping,
    schema::{Schema, Value, document::ErasedDocument},
};

use super::{
    rows::{EXTENSION, Row, Rows},
    schema::{FIELDS, key_start},
};

/// The low bits of a day's code, which are its day of the month.
const DAY_OF_MONTH: u32 = 31;

/// Adds the file of rows to each segment. The index is not sorted, so tantivy keeps articles in the order given.
pub(super) struct RowsPlugin;

impl SegmentPlugin for RowsPlugin {
    fn extensions(&self) -> &[&str] {
        &[EXTENSION]
    }

    fn create_writer(&self, _: &PluginWriterContext) -> tantivy::Result<Box<dyn PluginWriter>> {
        Ok(Box::new(RowsWriter::default()))
    }

    fn merge(&self, context: PluginMergeContext) -> tantivy::Result<()> {
        let mut writer = RowsWriter::default();
        let mut groups = Vec::new();
        for segment in context.readers {
            let rows = Rows::of(segment)?;
            for doc in segment.doc_ids_alive() {
                let row = rows.get(doc);
                groups.clear();
                groups.extend(rows.filing(row.filing as usize).map(|group| group.0));
                writer.add(&Facts {
                    author: rows.author(row.author as usize),
                    groups: &groups,
                    day_code: rows.day_code(row),
                    edition: row.edition,
                    key_start: row.key_start,
                });
            }
        }
        writer.write(context.target_segment)
    }
}

/// What a row says of an article, with values in place of positions.
struct Facts<'a> {
    author: u64,
    groups: &'a [u32],
    day_code: u32,
    edition: u8,
    key_start: u16,
}

/// The rows of a new segment. Each map gives a value's position, which is the order in which the values first came.
#[derive(Default)]
struct RowsWriter {
    rows: Vec<Row>,
    months: FxHashMap<u32, u32>,
    authors: FxHashMap<u64, u32>,
    filings: FxHashMap<Vec<u32>, u32>,
}

impl RowsWriter {
    fn add(&mut self, facts: &Facts<'_>) {
        let new_month = self.months.len() as u32;
        let new_author = self.authors.len() as u32;
        let new_filing = self.filings.len() as u32;
        let filing = match self.filings.get(facts.groups) {
            Some(&filing) => filing,
            None => *self.filings.entry(facts.groups.to_vec()).or_insert(new_filing),
        };
        self.rows.push(Row {
            author: *self.authors.entry(facts.author).or_insert(new_author),
            filing,
            month: *self.months.entry(facts.day_code & !DAY_OF_MONTH).or_insert(new_month) as u16,
            key_start: facts.key_start,
            day_of_month: (facts.day_code & DAY_OF_MONTH) as u8,
            edition: facts.edition,
        });
    }

    fn write(mut self, segment: &Segment) -> tantivy::Result<()> {
        let authors = self.sort_authors();
        let mut filing_ends = Vec::new();
        let mut groups = Vec::new();
        for filing in by_position(self.filings) {
            groups.extend(filing);
            filing_ends.push(groups.len() as u32);
        }

        let mut file = segment.open_write(SegmentComponent::Custom(EXTENSION.into()))?;
        write_section(&mut file, &self.rows, Row::encode)?;
        write_section(&mut file, &by_position(self.months), u32::to_le_bytes)?;
        write_section(&mut file, &authors, u64::to_le_bytes)?;
        write_section(&mut file, &filing_ends, u32::to_le_bytes)?;
        write_section(&mut file, &groups, u32::to_le_bytes)?;
        Ok(file.terminate()?)
    }

    /// Gives the authors' ids in rising order, and makes the rows refer to that list.
    fn sort_authors(&mut self) -> Vec<u64> {
        let mut authors: Vec<_> = self.authors.drain().collect();
        authors.sort_unstable();
        let mut new_positions = vec![0; authors.len()];
        for (new, &(_, old)) in authors.iter().enumerate() {
            new_positions[old as usize] = new as u32;
        }
        for row in &mut self.rows {
            row.author = new_positions[row.author as usize];
        }
        authors.into_iter().map(|(id, _)| id).collect()
    }
}

impl PluginWriter for RowsWriter {
    fn add_document(&mut self, _: DocId, document: &dyn ErasedDocument, _: &Schema) -> tantivy::Result<()> {
        let fields = &*FIELDS;
        let incomplete = || TantivyError::InternalError("an article lacks a field of its row".into());
        let document = document.as_any().downcast_ref::<TantivyDocument>().ok_or_else(incomplete)?;
        let number = |field| document.get_first(field).and_then(|value| value.as_u64()).ok_or_else(incomplete);
        let groups = document.get_all(fields.group).filter_map(|value| value.as_u64());
        self.add(&Facts {
            author: number(fields.author)?,
            groups: &groups.map(|id| id as u32).collect::<Vec<_>>(),
            day_code: number(fields.day)? as u32,
            edition: number(fields.edition)? as u8,
            key_start: key_start(number(fields.key_high)?),
        });
        Ok(())
    }

    fn serialize(self: Box<Self>, segment: &Segment, _: Option<&DocIdMapping>) -> tantivy::Result<()> {
        self.write(segment)
    }

    fn mem_usage(&self) -> usize {
        self.rows.capacity() * size_of::<Row>() + self.authors.capacity() * size_of::<(u64, u32)>()
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }
}

fn by_position<T>(positions: FxHashMap<T, u32>) -> Vec<T> {
    let mut values: Vec<_> = positions.into_iter().collect();
    values.sort_unstable_by_key(|&(_, position)| position);
    values.into_iter().map(|(value, _)| value).collect()
}

fn write_section<T: Copy, const WIDTH: usize>(
    file: &mut impl Write,
    items: &[T],
    encode: impl Fn(T) -> [u8; WIDTH],
) -> std::io::Result<()> {
    file.write_all(&(items.len() as u32).to_le_bytes())?;
    for &item in items {
        file.write_all(&encode(item))?;
    }
    Ok(())
}
