//! Writes and reads a pack's bytes: a run of chunks, each a gzip stream that holds whole records.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, Write},
    path::Path,
};

use compeer_protocol::mesh::MAX_ARTICLE_BYTES;
use flate2::bufread::GzDecoder;
use libdeflater::{CompressionLvl, Compressor, Decompressor};

use super::record::Header;
use crate::base::{
    error::{At, Error, Result},
    position::Seq,
};

const FORMAT: &[u8] = b"#! compeer-pack ";
const FIRST_LINE: &[u8] = b"#! compeer-pack 1\n";
/// Larger chunks compress better, smaller ones are quicker to read one article from.
const CHUNK_BYTES: usize = 8 << 10;
/// No chunk expands to more than this: room for the largest article, its record's header and the records before it.
pub(super) const MAX_CHUNK_BYTES: u64 = MAX_ARTICLE_BYTES as u64 * 2;
pub(super) const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 8];
/// The length of gzip's fixed header. A chunk's comment, which is its offset, comes next.
const GZIP_HEAD_BYTES: usize = 10;
/// The place of the flags in that header, and the flag which says that a comment follows (RFC 1952 section 2.3.1).
const GZIP_FLAGS_AT: usize = 3;
const GZIP_HAS_COMMENT: u8 = 0x10;

/// How hard a pack's chunks are compressed.
#[derive(Clone, Copy)]
pub(super) enum Packing {
    /// The open pack is not compressed, so that a commit does not wait for that.
    Stored = 0,
    /// libdeflate's level 1 takes two fifths of the time of its level 6, for about 2% more space.
    Compressed = 1,
}

/// Where a record is in its pack.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct RecordPlace {
    /// Where the record's chunk starts in the pack.
    pub(super) offset: u32,
    /// The chunk's compressed length. It is zero where there is no record.
    pub(super) length: u32,
    /// Where the record starts in the expanded chunk.
    pub(super) start: u32,
}

/// Groups records into chunks.
pub(super) struct ChunkWriter<W> {
    out: W,
    compressor: Compressor,
    offset: u64,
    /// The records of the chunk that is being filled.
    text: Vec<u8>,
    places: Vec<(Seq, RecordPlace)>,
    /// How many of `places` are in chunks that have been written, and so know their offset and length.
    places_closed: usize,
}

impl<W: Write> ChunkWriter<W> {
    /// Continues a pack that is `offset` bytes long, or starts one.
    pub(super) fn new(out: W, offset: u64, packing: Packing) -> io::Result<Self> {
        let compressor = Compressor::new(CompressionLvl::new(packing as i32).expect("libdeflate has levels 0 and 1"));
        let mut writer = Self { out, compressor, offset, text: Vec::new(), places: Vec::new(), places_closed: 0 };
        if offset == 0 {
            writer.text.extend_from_slice(FIRST_LINE);
            writer.close_chunk()?;
        }
        Ok(writer)
    }

    pub(super) fn push(&mut self, header: &Header, article: &[u8]) -> io::Result<()> {
        if self.text.len() >= CHUNK_BYTES || article.len() >= CHUNK_BYTES {
            self.close_chunk()?;
        }
        self.places.push((header.seq, RecordPlace { start: self.text.len() as u32, ..RecordPlace::default() }));
        header.write(article, &mut self.text);
        Ok(())
    }

    pub(super) fn finish(mut self) -> io::Result<(W, Vec<(Seq, RecordPlace)>)> {
        self.close_chunk()?;
        Ok((self.out, self.places))
    }

    fn close_chunk(&mut self) -> io::Result<()> {
        if self.text.is_empty() {
            return Ok(());
        }
        // Naming its own offset tells a true chunk from a gzip file inside an article.
        let comment = format!("{}\0", self.offset);
        let mut chunk = vec![0; comment.len() + self.compressor.gzip_compress_bound(self.text.len())];
        let length =
            self.compressor.gzip_compress(&self.text, &mut chunk[comment.len()..]).map_err(io::Error::other)?;
        chunk.truncate(comment.len() + length);
        // libdeflate writes no comment, so its header is moved forward to make room for one.
        chunk.copy_within(comment.len()..comment.len() + GZIP_HEAD_BYTES, 0);
        chunk[GZIP_FLAGS_AT] |= GZIP_HAS_COMMENT;
        chunk[GZIP_HEAD_BYTES..][..comment.len()].copy_from_slice(comment.as_bytes());
        self.out.write_all(&chunk)?;
        let offset = u32::try_from(self.offset).map_err(io::Error::other)?;
        for (_, place) in &mut self.places[self.places_closed..] {
            place.offset = offset;
            place.length = chunk.len() as u32;
        }
        self.places_closed = self.places.len();
        self.offset += chunk.len() as u64;
        self.text.clear();
        Ok(())
    }
}

/// The text of the chunk that starts at `offset`, or `None` if no sound one does.
fn expand(input: impl BufRead, offset: u64) -> io::Result<Option<Vec<u8>>> {
    let mut decoder = GzDecoder::new(input);
    let is_ours = decoder.header().and_then(|header| header.comment()) == Some(offset.to_string().as_bytes());
    let mut text = Vec::with_capacity(CHUNK_BYTES * 3 / 2);
    match decoder.by_ref().take(MAX_CHUNK_BYTES).read_to_end(&mut text) {
        Ok(length) => Ok((is_ours && (length as u64) < MAX_CHUNK_BYTES).then_some(text)),
        // A failing disk must not be taken for a torn write, and cut off.
        Err(error) if error.raw_os_error().is_some() => Err(error),
        Err(_) => Ok(None),
    }
}

/// Gives the text of a chunk whose end is known, or `None` if it is damaged. Knowing the end allows a faster inflater.
pub(super) fn expand_whole(chunk: &[u8], offset: u64) -> Option<Vec<u8>> {
    let is_ours = chunk.get(GZIP_HEAD_BYTES..)?.starts_with(format!("{offset}\0").as_bytes());
    let length = u32::from_le_bytes(*chunk.last_chunk()?);
    if !is_ours || u64::from(length) >= MAX_CHUNK_BYTES {
        return None;
    }
    let mut text = vec![0; length as usize];
    let written = Decompressor::new().gzip_decompress(chunk, &mut text).ok()?;
    (written == text.len()).then_some(text)
}

pub(super) struct Scanned {
    /// Where the last sound chunk ends.
    pub(super) sound_bytes: u64,
    /// Whether any byte is in no sound chunk.
    pub(super) is_damaged: bool,
}

/// Visits every sound record, passing over damage.
pub(super) fn scan(path: &Path, mut visit: impl FnMut(Header, &[u8], RecordPlace)) -> Result<Scanned> {
    let mut input = BufReader::with_capacity(1 << 18, File::open(path).at(path)?);
    let mut offset = 0;
    let mut sound_bytes = 0;
    let mut is_damaged = false;
    loop {
        let chunk = expand(&mut input, offset).at(path)?;
        let end = input.stream_position().at(path)?;
        let Some(text) = chunk else {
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
        let mut rest = text.strip_prefix(FIRST_LINE).unwrap_or(&text);
        while !rest.is_empty() {
            let start = (text.len() - rest.len()) as u32;
            // The chunk passed its checksum, so a record that cannot be read is of a newer format, and not damaged.
            let is_other_version = text.starts_with(FORMAT);
            let record = if is_other_version { None } else { Header::read(&mut rest) };
            let (header, article) = record.ok_or_else(|| Error::Newer(path.to_owned()))?;
            visit(header, article, RecordPlace { offset: offset as u32, length: (end - offset) as u32, start });
        }
        offset = end;
        sound_bytes = end;
    }
}

/// Whether a pack consists of sound chunks and nothing else.
pub(super) fn is_sound(pack: &[u8]) -> bool {
    let mut rest = pack;
    loop {
        let offset = pack.len() - rest.len();
        if !matches!(expand(&mut rest, offset as u64), Ok(Some(_))) {
            return false;
        } else if rest.is_empty() {
            return true;
        }
    }
}

/// Moves on to the next place where a chunk may start, and gives its offset.
fn next_magic(input: &mut BufReader<File>) -> io::Result<Option<u64>> {
    let mut window = [0; 3];
    for byte in input.by_ref().bytes() {
        window = [window[1], window[2], byte?];
        if window == GZIP_MAGIC {
            break;
        }
    }
    if window != GZIP_MAGIC {
        return Ok(None);
    }
    input.seek_relative(-3)?;
    input.stream_position().map(Some)
}
