//! Writes rows as Parquet, which stores a group of rows column by column.

use parquet::{
    basic::{Compression, ZstdLevel},
    data_type::{ByteArray, ByteArrayType, DataType, Int64Type},
    errors::Result,
    file::{
        properties::WriterProperties,
        writer::{SerializedFileWriter, SerializedRowGroupWriter},
    },
    schema::parser::parse_message_type,
};
use tempfile::NamedTempFile;

use super::row::Row;

const SCHEMA: &str = "message article {
    required binary message_id (STRING);
    optional int64 date (TIMESTAMP(MILLIS, true));
    required group groups (LIST) { repeated group list { required binary element (STRING); } }
    required binary subject (STRING);
    required binary from (STRING);
    required binary author (STRING);
    optional binary parent (STRING);
    required binary thread (STRING);
    required binary edition (STRING);
    required binary source (STRING);
    required binary text (STRING);
}";
/// A group of rows is written once it takes this much memory.
const GROUP_BYTES: usize = 32 << 20;
/// What a row takes beside its text.
const ROW_BYTES: usize = 1000;

type Group<'a> = SerializedRowGroupWriter<'a, NamedTempFile>;

pub(super) struct Parquet {
    file: SerializedFileWriter<NamedTempFile>,
    rows: Vec<Row>,
    bytes: usize,
}

impl Parquet {
    pub(super) fn new(draft: NamedTempFile) -> Result<Self> {
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default())).build();
        let file = SerializedFileWriter::new(draft, parse_message_type(SCHEMA)?.into(), properties.into())?;
        Ok(Self { file, rows: Vec::new(), bytes: 0 })
    }

    pub(super) fn add(&mut self, row: Row) -> Result<()> {
        self.bytes += ROW_BYTES + row.text.len();
        self.rows.push(row);
        if self.bytes >= GROUP_BYTES { self.write_group() } else { Ok(()) }
    }

    pub(super) fn finish(mut self) -> Result<NamedTempFile> {
        if !self.rows.is_empty() {
            self.write_group()?;
        }
        self.file.into_inner()
    }

    /// The columns go in the order of [`SCHEMA`].
    fn write_group(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.rows);
        self.bytes = 0;
        let mut group = self.file.next_row_group()?;
        write_texts(&mut group, &rows, |row| row.message_id.as_str().into())?;
        write_optional::<Int64Type>(&mut group, &rows, |row| row.date.map(|time| time.0 * 1000))?;
        write_groups(&mut group, &rows)?;
        write_texts(&mut group, &rows, |row| row.subject.as_str().into())?;
        write_texts(&mut group, &rows, |row| row.from.as_str().into())?;
        write_texts(&mut group, &rows, |row| row.author.as_str().into())?;
        write_optional::<ByteArrayType>(&mut group, &rows, |row| row.parent.as_ref().map(|id| id.as_str().into()))?;
        write_texts(&mut group, &rows, |row| row.thread.as_str().into())?;
        write_texts(&mut group, &rows, |row| row.edition.to_string().as_str().into())?;
        write_texts(&mut group, &rows, |row| row.source.as_str().into())?;
        write_texts(&mut group, &rows, |row| row.text.as_str().into())?;
        group.close().map(drop)
    }
}

fn write_texts(group: &mut Group<'_>, rows: &[Row], text: fn(&Row) -> ByteArray) -> Result<()> {
    write_column::<ByteArrayType>(group, &Vec::from_iter(rows.iter().map(text)), None, None)
}

fn write_optional<T: DataType>(group: &mut Group<'_>, rows: &[Row], value: fn(&Row) -> Option<T::T>) -> Result<()> {
    let present: Vec<i16> = rows.iter().map(|row| value(row).is_some().into()).collect();
    write_column::<T>(group, &Vec::from_iter(rows.iter().filter_map(value)), Some(&present), None)
}

/// Every article has at least one group.
fn write_groups(group: &mut Group<'_>, rows: &[Row]) -> Result<()> {
    let names: Vec<_> = rows.iter().flat_map(|row| &row.groups).map(|name| name.as_str().into()).collect();
    let goes_on: Vec<_> = rows.iter().flat_map(|row| 0..row.groups.len()).map(|place| (place > 0).into()).collect();
    write_column::<ByteArrayType>(group, &names, Some(&vec![1; names.len()]), Some(&goes_on))
}

fn write_column<T: DataType>(
    group: &mut Group<'_>,
    values: &[T::T],
    present: Option<&[i16]>,
    goes_on: Option<&[i16]>,
) -> Result<()> {
    let mut column = group.next_column()?.expect("the schema has a column for each field");
    column.typed::<T>().write_batch(values, present, goes_on)?;
    column.close()
}
