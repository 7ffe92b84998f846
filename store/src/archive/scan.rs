//! Reads a whole pack without its table, and passes over damage.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read, Seek},
    path::Path,
};

use super::{
    bundle::{Bundle, RecordPlace, StoredRecord},
    chunk::{self, ChunkKind, MAGIC},
    pack_writer::FIRST_LINE,
    record::Header,
};
use crate::base::error::{At, Error, Result};

const FORMAT: &[u8] = b"#! compeer-pack ";
const FIRST_LINE_OF_VERSION_1: &[u8] = b"#! compeer-pack 1\n";
/// How a content chunk's text starts. No chunk of version 1 starts so.
const CONTENT_START: &[u8] = b"#! rnews ";

pub(super) struct Scanned {
    /// Where the last sound bundle ends.
    pub(super) sound_bytes: u64,
    /// Whether any byte is in no sound bundle.
    pub(super) is_damaged: bool,
}

/// Visits every sound record.
pub(super) fn scan(path: &Path, mut visit: impl FnMut(Header, &[u8], RecordPlace)) -> Result<Scanned> {
    let mut input = BufReader::with_capacity(1 << 18, File::open(path).at(path)?);
    let mut offset = 0;
    let mut sound_bytes = 0;
    let mut is_damaged = false;
    loop {
        let bundle = read_bundle(&mut input, offset).at(path)?;
        let end = input.stream_position().at(path)?;
        let Some(bundle) = bundle else {
            is_damaged |= end > offset;
            input.seek_relative((offset + 1) as i64 - end as i64).at(path)?;
            match next_magic(&mut input).at(path)? {
                Some(next) => offset = next,
                None => return Ok(Scanned { sound_bytes, is_damaged }),
            }
            continue;
        };
        if offset > sound_bytes {
            tracing::warn!("{path:?} is damaged from byte {sound_bytes} to {offset}");
        }
        // The chunks passed their checksums, so what cannot be read is of a newer format, and not damaged.
        let newer = || Error::Newer(path.to_owned());
        match &bundle {
            Bundle::OfVersion1(text) if text == FIRST_LINE || text == FIRST_LINE_OF_VERSION_1 => {}
            Bundle::OfVersion1(text) if text.starts_with(FORMAT) => return Err(newer()),
            _ => {
                for record in bundle.records() {
                    let StoredRecord { start, line, article } = record.ok_or_else(newer)?;
                    let place = RecordPlace { offset: offset as u32, length: (end - offset) as u32, start };
                    visit(line.header().ok_or_else(newer)?, article, place);
                }
            }
        }
        offset = end;
        sound_bytes = end;
    }
}

/// Reads the bundle that starts at `offset`, or the chunk with the pack's first line. Gives `None` if no sound one does.
fn read_bundle(input: &mut (impl BufRead + Seek), offset: u64) -> io::Result<Option<Bundle>> {
    let (body_bytes, label) = match chunk::read(&mut *input, offset)? {
        Some((ChunkKind::Label(body_bytes), label)) => (body_bytes, label),
        // This content chunk has lost its label.
        Some((ChunkKind::Other, text)) if text.starts_with(CONTENT_START) => return Ok(None),
        Some((ChunkKind::Other, text)) => return Ok(Some(Bundle::OfVersion1(text))),
        None => return Ok(None),
    };
    let content_offset = input.stream_position()?;
    let header_bytes = chunk::write(&mut io::sink(), offset, ChunkKind::Label(body_bytes), &[])?;
    if (content_offset - offset).checked_sub(header_bytes) != Some(body_bytes as u64) {
        return Ok(None);
    }
    Ok(match chunk::read(input, content_offset)? {
        Some((ChunkKind::Other, content)) => Some(Bundle::Labelled { label, content }),
        _ => None,
    })
}

/// Whether a pack consists of sound bundles and nothing else.
pub(super) fn is_sound(pack: &[u8]) -> bool {
    let mut input = Cursor::new(pack);
    loop {
        let offset = input.position();
        if !matches!(read_bundle(&mut input, offset), Ok(Some(_))) {
            return false;
        } else if input.position() == pack.len() as u64 {
            return true;
        }
    }
}

pub(super) fn is_of_version_1(path: &Path) -> Result<bool> {
    let first_chunk = chunk::read(BufReader::new(File::open(path).at(path)?), 0).at(path)?;
    Ok(first_chunk.is_some_and(|(_, text)| text == FIRST_LINE_OF_VERSION_1))
}

/// Moves on to the next place where a chunk may start, and gives its offset.
fn next_magic(input: &mut BufReader<File>) -> io::Result<Option<u64>> {
    let mut window = [0; MAGIC.len()];
    for byte in input.by_ref().bytes() {
        window = [window[1], window[2], window[3], byte?];
        if window == MAGIC {
            break;
        }
    }
    if window != MAGIC {
        return Ok(None);
    }
    input.seek_relative(-(MAGIC.len() as i64))?;
    input.stream_position().map(Some)
}
