//! How a block's rows are compressed in a file.

use std::{borrow::Cow, cell::RefCell, io};

use byteview::ByteView;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use zstd::bulk::{Compressor, Decompressor};

use super::{
    columns::{COLUMNS, Columns, TextFinder, cut, join},
    values::{decode, encode},
};
use crate::base::error::{Error, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Packing {
    Plain,
    Compressed,
    /// The rows have overviews, and each of their [`Columns`] is compressed by itself.
    InColumns(TextFinder),
}

/// A block that is packed as [`Packing::InColumns`].
#[derive(Serialize, Deserialize)]
struct PackedColumns<'a> {
    block_bytes: usize,
    #[serde(borrow)]
    columns: [&'a Bytes; COLUMNS],
}

fn garbled() -> Error {
    Error::Index("a compressed block is garbled".into())
}

impl Packing {
    pub(super) fn pack<'a>(self, block: &'a [u8], compressor: &mut Compressor<'_>) -> io::Result<Cow<'a, [u8]>> {
        match self {
            Self::Plain => Ok(block.into()),
            Self::Compressed => Ok(compressor.compress(block)?.into()),
            Self::InColumns(find_text) => {
                let mut columns = cut(block, find_text).map_err(io::Error::other)?.into_array();
                for column in &mut columns {
                    *column = compressor.compress(column)?;
                }
                let columns = columns.each_ref().map(|column| Bytes::new(column));
                Ok(encode(&PackedColumns { block_bytes: block.len(), columns }).into())
            }
        }
    }

    pub(super) fn unpack(self, stored: &[u8]) -> Result<ByteView> {
        match self {
            Self::Plain => Ok(ByteView::new(stored)),
            Self::Compressed => expand(stored),
            Self::InColumns(_) => {
                let PackedColumns { block_bytes, columns } = decode(stored)?;
                let mut expanded: [ByteView; COLUMNS] = Default::default();
                for (place, column) in expanded.iter_mut().zip(columns) {
                    *place = expand(column)?;
                }
                join(Columns::of_array(expanded.each_ref().map(|column| &column[..])), block_bytes)
            }
        }
    }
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
