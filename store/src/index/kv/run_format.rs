//! What the writer and the reader of a run agree on.
//!
//! A run's file has a section for each kind of row, and then its [`Contents`]. It ends with the length of the
//! contents and the [`FORMAT`], which take 4 bytes each.
//! A section has its blocks, and then what is needed to find a key in them: the blocks' last keys, a [`BlockEntry`] for
//! each block, and a filter. A checksum follows each block, each of those three parts, and the contents.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::error::{Error, Result};

/// Raise this with any change to the bytes of a file. Each map is then built anew.
pub(super) const FORMAT: u32 = 2;
pub(super) const CHECKSUM_BYTES: usize = 4;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Contents {
    /// How many files of the run come before this one.
    pub(super) earlier_files: usize,
    /// The sections, in order of kind.
    pub(super) sections: Vec<SectionParts>,
}

/// Where the parts of one section are. Each range is of bytes in the file.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct SectionParts {
    pub(super) kind: u8,
    pub(super) first_key: Vec<u8>,
    pub(super) blocks_start: usize,
    pub(super) last_keys: Range<usize>,
    pub(super) entries: Range<usize>,
    pub(super) filter: Range<usize>,
}

/// Where one block ends in the file, and where its last key ends among the section's last keys.
#[derive(Clone, Copy)]
pub(super) struct BlockEntry {
    pub(super) block_end: usize,
    pub(super) key_end: usize,
}

impl BlockEntry {
    pub(super) const BYTES: usize = 8;

    pub(super) fn to_bytes(self) -> [u8; Self::BYTES] {
        (self.block_end as u64 | (self.key_end as u64) << 32).to_le_bytes()
    }

    pub(super) fn from_bytes(bytes: [u8; Self::BYTES]) -> Self {
        let both = u64::from_le_bytes(bytes);
        Self { block_end: both as u32 as usize, key_end: (both >> 32) as usize }
    }
}

pub(super) fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    (xxh3_64(bytes) as u32).to_le_bytes()
}

/// Gives a part of a run without the checksum at its end, if that is right.
pub(super) fn checked(file: &[u8], part: Range<usize>) -> Result<&[u8]> {
    match file.get(part).and_then(<[u8]>::split_last_chunk) {
        Some((bytes, stored)) if checksum(bytes) == *stored => Ok(bytes),
        _ => Err(Error::Index("a checksum is wrong".into())),
    }
}
