//! How a block's rows are compressed in a file.

use std::{borrow::Cow, cell::RefCell, io, ops::Range};

use byteview::ByteView;
use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

use super::{
    block::value_places,
    values::{decode, encode, encode_onto},
};
use crate::base::error::{Error, Result};

/// Says where the text is in a row's value.
pub(crate) type TextFinder = fn(&[u8]) -> Range<usize>;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Packing {
    Plain,
    Compressed,
    /// The rows' texts are compressed as one stream, and the bytes between them as another. Text compresses better
    /// without numbers in it.
    TextApart(TextFinder),
}

/// A block that is packed as [`Packing::TextApart`].
#[derive(Serialize, Deserialize)]
struct Parted<'a> {
    block_bytes: usize,
    /// A series of [`Gap`]s, compressed.
    #[serde(with = "serde_bytes")]
    gaps: &'a [u8],
    #[serde(with = "serde_bytes")]
    texts: &'a [u8],
}

/// The bytes of a block that lie before a text, and that text's length.
#[derive(Serialize, Deserialize)]
struct Gap<'a> {
    #[serde(with = "serde_bytes")]
    bytes: &'a [u8],
    text_bytes: usize,
}

fn garbled() -> Error {
    Error::Index("a compressed block is garbled".into())
}

impl Packing {
    pub(super) fn pack<'a>(self, block: &'a [u8], compressor: &mut Compressor<'_>) -> io::Result<Cow<'a, [u8]>> {
        match self {
            Self::Plain => Ok(block.into()),
            Self::Compressed => Ok(compressor.compress(block)?.into()),
            Self::TextApart(find_text) => {
                let (gaps, texts) = part(block, find_text).map_err(io::Error::other)?;
                let gaps = &compressor.compress(&gaps)?;
                let texts = &compressor.compress(&texts)?;
                Ok(encode(&Parted { block_bytes: block.len(), gaps, texts }).into())
            }
        }
    }

    pub(super) fn unpack(self, stored: &[u8]) -> Result<ByteView> {
        match self {
            Self::Plain => Ok(ByteView::new(stored)),
            Self::Compressed => expand(stored),
            Self::TextApart(_) => {
                let Parted { block_bytes, gaps, texts } = decode(stored)?;
                join(block_bytes, &expand(gaps)?, &expand(texts)?).ok_or_else(garbled)
            }
        }
    }
}

/// Gives a block's gaps and its texts.
fn part(block: &[u8], find_text: TextFinder) -> Result<(Vec<u8>, Vec<u8>)> {
    let mut gaps = Vec::with_capacity(block.len() / 4);
    let mut texts = Vec::with_capacity(block.len());
    let mut done = 0;
    for value in value_places(block)? {
        let text = find_text(&block[value.clone()]);
        if !text.is_empty() {
            let start = value.start + text.start;
            gaps = encode_onto(gaps, &Gap { bytes: &block[done..start], text_bytes: text.len() });
            done = start + text.len();
            texts.extend_from_slice(&block[start..done]);
        }
    }
    Ok((encode_onto(gaps, &Gap { bytes: &block[done..], text_bytes: 0 }), texts))
}

fn join(block_bytes: usize, mut gaps: &[u8], mut texts: &[u8]) -> Option<ByteView> {
    let mut block = ByteView::builder(block_bytes);
    let mut room = &mut block[..];
    while !gaps.is_empty() {
        let (gap, rest) = postcard::take_from_bytes::<Gap<'_>>(gaps).ok()?;
        gaps = rest;
        for part in [gap.bytes, texts.split_off(..gap.text_bytes)?] {
            room.split_off_mut(..part.len())?.copy_from_slice(part);
        }
    }
    Some(block.freeze())
}

fn expand(compressed: &[u8]) -> Result<ByteView> {
    // Making a decompressor takes as long as expanding a block, so each thread keeps one.
    thread_local!(static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default());
    let length = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten().ok_or_else(garbled)?;
    let mut bytes = ByteView::builder(length as usize);
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress_to_buffer(compressed, &mut bytes[..]))
        .map_err(|_| garbled())?;
    Ok(bytes.freeze())
}
