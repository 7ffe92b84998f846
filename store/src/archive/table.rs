//! The table beside a sealed pack: where each record is, and what it was should its member be lost.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::FileExt,
    path::Path,
};

use compeer_protocol::{Article, ContentHash, ShortKey};
use flate2::{Compression, bufread::GzDecoder, write::GzEncoder};

use super::{Header, Numbers, Seq, member::Place};
use crate::{Error, Result, disk, error::At};

const FORMAT: &[u8] = b"compeer-table ";
const FIRST_LINE: &[u8; 16] = b"compeer-table 1\n";
/// The first line, the first sequence number, the number of rows and the pack's hash.
const HEAD_BYTES: usize = 16 + 8 + 8 + 32;
const PLACE_BYTES: usize = 12;
const ROW_BYTES: usize = PLACE_BYTES + 16 + 16;

/// The first half of a content hash.
pub(crate) type ContentPrefix = [u8; 16];

pub(crate) fn content_prefix(hash: ContentHash) -> ContentPrefix {
    hash.as_bytes().as_chunks().0[0]
}

#[derive(Clone)]
pub(super) struct TableRow {
    pub(super) place: Place,
    key: ShortKey,
    content: ContentPrefix,
    numbers: String,
}

impl TableRow {
    /// Of a record that cannot be read, and whose numbers must not be used again.
    pub(super) fn lost(numbers: &Numbers) -> Self {
        Self { place: Place::default(), key: [0; 16].into(), content: [0; 16], numbers: numbers.to_string() }
    }

    pub(super) fn of(header: &Header, article: Vec<u8>, place: Place) -> Self {
        let content = Article::parse(article).map(|article| content_prefix(article.content_hash())).unwrap_or_default();
        Self { place, key: header.id.key().short(), content, numbers: header.numbers.to_string() }
    }
}

/// Writes the table of a pack. `rows[0]` is for `first`; a sequence number without a record has `None`.
pub(super) fn write(path: &Path, pack: &Path, first: Seq, rows: &[Option<TableRow>]) -> Result<()> {
    let mut pack_hash = blake3::Hasher::new();
    File::open(pack).and_then(|file| pack_hash.update_reader(file).map(drop)).at(pack)?;
    let mut bytes = FIRST_LINE.to_vec();
    bytes.extend([first.0, rows.len() as u64].map(u64::to_be_bytes).as_flattened());
    bytes.extend(pack_hash.finalize().as_bytes());
    let mut numbers = String::new();
    for row in rows {
        if let Some(TableRow { place, key, content, numbers: text }) = row {
            bytes.extend([place.offset, place.length, place.start].map(u32::to_be_bytes).as_flattened());
            bytes.extend(key.as_bytes().iter().chain(content));
            numbers.push_str(text);
        } else {
            bytes.extend([0; ROW_BYTES]);
        }
        numbers.push('\n');
    }
    let mut encoder = GzEncoder::new(bytes, Compression::default());
    let mut bytes = encoder.write_all(numbers.as_bytes()).and_then(|()| encoder.finish()).at(path)?;
    let checksum = blake3::hash(&bytes);
    bytes.extend(checksum.as_bytes());
    disk::write_whole(path, &bytes)
}

/// Reads one place, unchecked: the record that it leads to names its own sequence number.
pub(super) fn place(table: &File, row: u64) -> io::Result<Place> {
    let mut words = [[0; 4]; 3];
    table.read_exact_at(words.as_flattened_mut(), HEAD_BYTES as u64 + row * ROW_BYTES as u64)?;
    let [offset, length, start] = words.map(u32::from_be_bytes);
    Ok(Place { offset, length, start })
}

/// The numbers in each row, or `None` if the table is absent or fails its checksum.
pub(super) fn numbers(path: &Path) -> Result<Option<Vec<Numbers>>> {
    let bytes = disk::or_absent(fs::read(path), path)?;
    let sound = bytes.split_last_chunk::<32>().filter(|(body, checksum)| blake3::hash(body) == **checksum);
    let Some((body, _)) = sound.filter(|(body, _)| body.starts_with(FORMAT)) else { return Ok(None) };
    let read = || {
        let row_count = u64::from_be_bytes(*body.strip_prefix(FIRST_LINE)?.get(8..)?.first_chunk()?);
        let mut text = String::new();
        GzDecoder::new(body.get(HEAD_BYTES + row_count as usize * ROW_BYTES..)?).read_to_string(&mut text).ok()?;
        text.lines().map(|line| line.parse().ok()).collect::<Option<_>>()
    };
    read().map(Some).ok_or_else(|| Error::Newer(path.to_owned()))
}
