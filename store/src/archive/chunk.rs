//! Compresses and expands one chunk of a pack. A chunk is a gzip member whose comment starts with its own offset.
//!
//! That comment tells a true chunk from a gzip file inside an article. A label's comment also says how long the rest of
//! the label is, so that the content chunk after it can be found without expanding anything.

use std::{
    cell::RefCell,
    io::{self, BufRead, Read, Write},
};

use compeer_protocol::mesh::MAX_ARTICLE_BYTES;
use flate2::bufread::GzDecoder;
use libdeflater::{CompressionLvl, Compressor, Decompressor};

/// No chunk expands to more than this: room for the largest article, its record's line and the records before it.
pub(super) const MAX_CHUNK_BYTES: u64 = MAX_ARTICLE_BYTES as u64 * 2;
/// The start of every chunk: gzip's two bytes, the method deflate, and the flag for a comment (RFC 1952 section 2.3).
pub(super) const MAGIC: [u8; 4] = [0x1f, 0x8b, 8, 0x10];
/// The rest of gzip's fixed header: no time, no further flags, and an unknown system.
const AFTER_MAGIC: [u8; 6] = [0, 0, 0, 0, 0, 0xff];

/// How hard a pack's chunks are compressed.
#[derive(Clone, Copy)]
pub(super) enum Packing {
    /// The open pack is not compressed, so that a commit does not wait for that.
    Stored = 0,
    /// libdeflate's level 1 takes two fifths of the time of its level 6, for about 2% more space.
    Compressed = 1,
}

/// What a chunk's comment says that it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ChunkKind {
    /// A label, whose body has this many bytes.
    Label(usize),
    Other,
}

impl ChunkKind {
    /// Gives `None` unless the comment is that of a chunk at `offset`.
    pub(super) fn of(comment: &[u8], offset: u64) -> Option<Self> {
        let comment = str::from_utf8(comment).ok()?;
        let (own_offset, kind) = match comment.split_once(' ') {
            Some((own_offset, body_bytes)) => (own_offset, Self::Label(body_bytes.parse().ok()?)),
            None => (comment, Self::Other),
        };
        (own_offset.parse() == Ok(offset)).then_some(kind)
    }
}

/// Makes the bodies of chunks. A body is all that follows the header: a deflate stream, a CRC-32 and a length.
pub(super) struct Deflater {
    compressor: Compressor,
    buffer: Vec<u8>,
}

impl Deflater {
    pub(super) fn new(packing: Packing) -> Self {
        let level = CompressionLvl::new(packing as i32).expect("libdeflate has levels 0 and 1");
        Self { compressor: Compressor::new(level), buffer: Vec::new() }
    }

    pub(super) fn body_of(&mut self, text: &[u8]) -> io::Result<&[u8]> {
        let trailer = [libdeflater::crc32(text), text.len() as u32].map(u32::to_le_bytes);
        let room = self.compressor.deflate_compress_bound(text.len()) + size_of_val(&trailer);
        self.buffer.resize(self.buffer.len().max(room), 0);
        let length = self.compressor.deflate_compress(text, &mut self.buffer).map_err(io::Error::other)?;
        let end = length + size_of_val(&trailer);
        self.buffer[length..end].copy_from_slice(trailer.as_flattened());
        Ok(&self.buffer[..end])
    }
}

/// Writes a chunk that is to lie at `offset`, and gives its length.
pub(super) fn write(out: &mut impl Write, offset: u64, kind: ChunkKind, body: &[u8]) -> io::Result<u64> {
    let comment = match kind {
        ChunkKind::Label(body_bytes) => format!("{offset} {body_bytes}\0"),
        ChunkKind::Other => format!("{offset}\0"),
    };
    let mut length = 0;
    for part in [&MAGIC[..], &AFTER_MAGIC, comment.as_bytes(), body] {
        out.write_all(part)?;
        length += part.len() as u64;
    }
    Ok(length)
}

/// Reads the header of the chunk that should start at `offset`. Gives its kind, and the bytes after the header.
pub(super) fn split_header(bytes: &[u8], offset: u64) -> Option<(ChunkKind, &[u8])> {
    let rest = bytes.strip_prefix(&MAGIC)?.get(AFTER_MAGIC.len()..)?;
    let end = memchr::memchr(0, rest)?;
    Some((ChunkKind::of(&rest[..end], offset)?, &rest[end + 1..]))
}

/// Whether a chunk's body is smaller than its text. One that is not is better compressed anew than copied or sent.
pub(super) fn is_compressed(body: &[u8]) -> bool {
    body.last_chunk().is_some_and(|&length| body.len() < u32::from_le_bytes(length) as usize)
}

/// Gives the text of a chunk's body, or `None` if it is damaged.
pub(super) fn expand(body: &[u8]) -> Option<Vec<u8>> {
    let (rest, length) = body.split_last_chunk()?;
    let (stream, crc) = rest.split_last_chunk()?;
    let length = u32::from_le_bytes(*length);
    if u64::from(length) >= MAX_CHUNK_BYTES {
        return None;
    }
    let mut text = vec![0; length as usize];
    // Making a decompressor takes as long as expanding a label, so each thread keeps one.
    thread_local!(static DECOMPRESSOR: RefCell<Decompressor> = RefCell::default());
    let written =
        DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.deflate_decompress(stream, &mut text)).ok()?;
    (written == text.len() && libdeflater::crc32(&text).to_le_bytes() == *crc).then_some(text)
}

/// Reads the chunk that should start at `offset`, whose end is not known. That takes a slower inflater than [`expand`].
/// Gives `None` if no sound chunk starts there.
pub(super) fn read(input: impl BufRead, offset: u64) -> io::Result<Option<(ChunkKind, Vec<u8>)>> {
    let mut decoder = GzDecoder::new(input);
    let kind = decoder.header().and_then(|header| ChunkKind::of(header.comment()?, offset));
    let mut text = Vec::with_capacity(12 << 10);
    match decoder.by_ref().take(MAX_CHUNK_BYTES).read_to_end(&mut text) {
        Ok(length) => Ok(kind.filter(|_| (length as u64) < MAX_CHUNK_BYTES).map(|kind| (kind, text))),
        // A failing disk must not be taken for a torn write, and cut off.
        Err(error) if error.raw_os_error().is_some() => Err(error),
        Err(_) => Ok(None),
    }
}
