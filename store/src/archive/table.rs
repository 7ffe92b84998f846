//! The table beside a sealed pack: where each record is, and what it was should its bundle be lost.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use compeer_protocol::{Article, ContentPrefix, Edition, ShortKey};
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};

use super::{
    bundle::RecordPlace,
    event::Loss,
    record::{Header, Kind, Numbers, OUTLINE_CONTENT},
};
use crate::base::{
    disk,
    error::{At, Error, Result},
    position::Seq,
};

const FORMAT: &[u8] = b"compeer-table ";
const FIRST_LINE: &[u8; 16] = b"compeer-table 1\n";
/// The length of a table's head: the first line, the first sequence number, the number of rows and the pack's hash.
const HEAD_BYTES: usize = 16 + 8 + 8 + 32;
const PLACE_BYTES: usize = 12;
const ROW_BYTES: usize = PLACE_BYTES + 16 + 16;

pub(super) struct Table {
    pub(super) pack_hash: blake3::Hash,
    /// A sequence number that never had a record, or whose record was erased, has `None`.
    pub(super) rows: Vec<Option<TableRow>>,
}

#[derive(Clone)]
pub(super) struct TableRow {
    /// The place is all zeros if the record is lost.
    pub(super) place: RecordPlace,
    pub(super) key: ShortKey,
    pub(super) content: ContentPrefix,
    edition: Edition,
    pub(super) numbers: Numbers,
}

/// The content hash of a record's article, or zeros if that cannot be parsed.
pub(super) fn content_of(article: &[u8]) -> ContentPrefix {
    Article::parse(article.to_vec()).map_or([0; 16].into(), |article| article.content_hash().prefix())
}

impl TableRow {
    pub(super) fn of(header: &Header, content: ContentPrefix, place: RecordPlace) -> Self {
        let key = header.id.key().short();
        let edition = header.edition;
        let numbers = header.numbers.clone();
        let content = if header.kind == Kind::Outline { OUTLINE_CONTENT.into() } else { content };
        Self { place, key, content, edition, numbers }
    }

    /// Describes the article for when its record is lost.
    /// Gives `None` for a variant, which has no numbers and is not missed.
    pub(super) fn into_loss(self) -> Option<Loss> {
        let Self { key, content, edition, numbers, .. } = self;
        if numbers.0.is_empty() {
            return None;
        }
        Some(Loss { key, id: None, content, entries: vec![(edition, numbers)] })
    }

    fn read(row: &[u8; ROW_BYTES], line: &str) -> Option<Self> {
        let (place, hashes) = row.split_first_chunk()?;
        let &[key, content] = hashes.as_chunks().0 else { return None };
        let (edition, numbers) = line.split_once(' ')?;
        Some(Self {
            place: place_in(place),
            key: key.into(),
            content: content.into(),
            edition: edition.parse().ok()?,
            numbers: numbers.parse().ok()?,
        })
    }
}

pub(super) fn hash_of(pack: &Path) -> Result<blake3::Hash> {
    File::open(pack).and_then(|file| Ok(blake3::Hasher::new().update_reader(file)?.finalize())).at(pack)
}

/// Writes the table of a pack. `rows[0]` is for `first`.
pub(super) fn write(path: &Path, pack: &Path, first: Seq, rows: &[Option<TableRow>]) -> Result<()> {
    // Empty rows at the end are left out.
    let row_count = rows.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
    let rows = &rows[..row_count];
    let mut bytes = FIRST_LINE.to_vec();
    bytes.extend([first.0, rows.len() as u64].map(u64::to_be_bytes).as_flattened());
    bytes.extend(hash_of(pack)?.as_bytes());
    let mut lines = String::new();
    for row in rows {
        if let Some(TableRow { place, key, content, edition, numbers }) = row {
            bytes.extend([place.offset, place.length, place.start].map(u32::to_be_bytes).as_flattened());
            bytes.extend(key.as_bytes().iter().chain(content.as_bytes()));
            lines += &format!("{edition} {numbers}");
        } else {
            bytes.extend([0; ROW_BYTES]);
        }
        lines.push('\n');
    }
    let mut encoder = GzEncoder::new(bytes, Compression::new(2));
    encoder.write_all(lines.as_bytes()).at(path)?;
    let mut bytes = encoder.finish().at(path)?;
    let checksum = blake3::hash(&bytes);
    bytes.extend(checksum.as_bytes());
    disk::write_whole(path, &bytes)
}

fn place_in(bytes: &[u8; PLACE_BYTES]) -> RecordPlace {
    let word = |n: usize| u32::from_be_bytes(bytes.as_chunks().0[n]);
    RecordPlace { offset: word(0), length: word(1), start: word(2) }
}

/// Reads one record's place without checking the table. That is safe, since the record names its own sequence number.
pub(super) fn place(table: &File, row: u64) -> io::Result<RecordPlace> {
    let mut bytes = [0; PLACE_BYTES];
    table.read_exact_at(&mut bytes, HEAD_BYTES as u64 + row * ROW_BYTES as u64)?;
    Ok(place_in(&bytes))
}

/// Reads a whole table. Gives `None` if it is absent or fails its checksum.
pub(super) fn read(path: &Path) -> Result<Option<Table>> {
    let bytes = disk::or_absent(fs::read(path), path)?;
    let Some((body, checksum)) = bytes.split_last_chunk::<32>() else { return Ok(None) };
    if blake3::hash(body) != *checksum || !body.starts_with(FORMAT) {
        return Ok(None);
    }
    // The checksum holds, so a table that cannot be parsed is of a newer format.
    parse(body).map(Some).ok_or_else(|| Error::Newer(path.to_owned()))
}

fn parse(body: &[u8]) -> Option<Table> {
    let (_first_seq, rest) = body.strip_prefix(FIRST_LINE)?.split_first_chunk::<8>()?;
    let (row_count, rest) = rest.split_first_chunk()?;
    let (pack_hash, rest) = rest.split_first_chunk()?;
    let rows_bytes = (u64::from_be_bytes(*row_count) as usize).checked_mul(ROW_BYTES)?;
    let (binary_rows, compressed_lines) = rest.split_at_checked(rows_bytes)?;
    let mut text = String::new();
    GzDecoder::new(compressed_lines).read_to_string(&mut text).ok()?;
    let mut rows = Vec::new();
    for (row, line) in binary_rows.as_chunks().0.iter().zip(text.lines()) {
        rows.push(if line.is_empty() { None } else { Some(TableRow::read(row, line)?) });
    }
    Some(Table { pack_hash: (*pack_hash).into(), rows })
}
