//! Lists a segment's articles in order of a column, so that those with one value are found by a binary search.
//!
//! This serves for keys and threads. Their values are hashes, which as terms would take four times the room.

use std::{any::Any, sync::Arc};

use tantivy::{
    DocId, PluginMergeContext, PluginWriter, PluginWriterContext, Segment, SegmentPlugin, SegmentReader,
    TantivyDocument, TantivyError,
    columnar::{
        ColumnValues,
        column_values::{CodecType, load_u64_based_column_values, serialize_u64_based_column_values},
    },
    directory::TerminatingWrite,
    index::SegmentComponent,
    indexer::DocIdMapping,
    schema::{Field, Schema, Value, document::ErasedDocument},
};

use super::schema::FIELDS;
use crate::index::kv::search::first_not_below;

/// A column whose articles are listed in order. Each list is a file of the segment.
#[derive(Clone, Copy)]
pub(super) enum SortedBy {
    Key,
    Root,
}

impl SortedBy {
    fn field(self) -> Field {
        match self {
            Self::Key => FIELDS.key_high,
            Self::Root => FIELDS.root,
        }
    }

    fn file(self) -> SegmentComponent {
        SegmentComponent::Custom(self.extensions()[0].into())
    }

    fn column_of(self, segment: &SegmentReader) -> tantivy::Result<Arc<dyn ColumnValues>> {
        Ok(segment.fast_fields().u64(FIELDS.name(self.field()))?.values)
    }
}

/// A column of one segment, with its list.
pub(super) struct SortedColumn {
    values: Arc<dyn ColumnValues>,
    sorted_docs: Arc<dyn ColumnValues<DocId>>,
}

impl SortedColumn {
    pub(super) fn of(segment: &SegmentReader, by: SortedBy) -> tantivy::Result<Self> {
        let file = segment.open_read(by.file())?;
        Ok(Self { values: by.column_of(segment)?, sorted_docs: load_u64_based_column_values(file.read_bytes()?)? })
    }

    pub(super) fn value_of(&self, doc: DocId) -> u64 {
        self.values.get_val(doc)
    }

    /// The articles that have this value, in rising order. Deleted articles are among them.
    pub(super) fn docs_with(&self, value: u64) -> impl Iterator<Item = DocId> {
        let count = self.sorted_docs.num_vals() as usize;
        let doc_at = |position: usize| self.sorted_docs.get_val(position as u32);
        // Hashes are spread evenly, so a value tells roughly where it is.
        let guess = value as f64 / u64::MAX as f64 * count as f64;
        let first = first_not_below(count, guess as usize, |position| self.value_of(doc_at(position)) < value);
        (first..count).map(doc_at).take_while(move |&doc| self.value_of(doc) == value)
    }
}

/// Adds the list to each segment. The index is not sorted, so tantivy keeps articles in the order given.
impl SegmentPlugin for SortedBy {
    fn extensions(&self) -> &[&str] {
        match self {
            Self::Key => &["bykey"],
            Self::Root => &["byroot"],
        }
    }

    fn create_writer(&self, _: &PluginWriterContext) -> tantivy::Result<Box<dyn PluginWriter>> {
        Ok(Box::new(ListWriter { by: *self, values: Vec::new() }))
    }

    fn merge(&self, context: PluginMergeContext) -> tantivy::Result<()> {
        let mut values = Vec::new();
        for segment in context.readers {
            let column = self.column_of(segment)?;
            values.extend(segment.doc_ids_alive().map(|doc| column.get_val(doc)));
        }
        ListWriter { by: *self, values }.write(context.target_segment)
    }
}

struct ListWriter {
    by: SortedBy,
    /// The value of each article of the new segment.
    values: Vec<u64>,
}

impl ListWriter {
    fn write(&self, segment: &Segment) -> tantivy::Result<()> {
        let mut docs: Vec<_> = (0..self.values.len() as DocId).collect();
        docs.sort_unstable_by_key(|&doc| (self.values[doc as usize], doc));
        let mut file = segment.open_write(self.by.file())?;
        serialize_u64_based_column_values::<DocId>(&docs.as_slice(), &[CodecType::Bitpacked], &mut file)?;
        Ok(file.terminate()?)
    }
}

impl PluginWriter for ListWriter {
    fn add_document(&mut self, _: DocId, document: &dyn ErasedDocument, _: &Schema) -> tantivy::Result<()> {
        let document = document.as_any().downcast_ref::<TantivyDocument>();
        let value = document.and_then(|document| document.get_first(self.by.field())?.as_u64());
        self.values.push(value.ok_or_else(|| TantivyError::InternalError("an article lacks its key or root".into()))?);
        Ok(())
    }

    fn serialize(self: Box<Self>, segment: &Segment, _: Option<&DocIdMapping>) -> tantivy::Result<()> {
        self.write(segment)
    }

    fn mem_usage(&self) -> usize {
        self.values.capacity() * size_of::<u64>()
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }
}
