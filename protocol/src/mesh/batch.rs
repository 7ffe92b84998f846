use std::io;

use serde::{Deserialize, Serialize};

use super::{Malformed, decode, encode};
use crate::Edition;

/// Compresses faster than a node can commit, and nearly as well as the next levels.
const ZSTD_LEVEL: i32 = 3;
/// The most that a parcel adds to its article.
const PARCEL_OVERHEAD_BYTES: usize = 16;

/// One article of those asked for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parcel {
    /// Its position in the request.
    pub want: u32,
    /// Its edition at the sender.
    pub edition: Edition,
    /// Whether it reached the sender as news, and not as history.
    pub live: bool,
    /// As stored; empty if it is over the puller's limit.
    #[serde(with = "serde_bytes")]
    pub article: Vec<u8>,
}

impl Parcel {
    /// What it counts towards [`Batch::FULL_BYTES`].
    pub fn size(&self) -> usize {
        self.article.len() + PARCEL_OVERHEAD_BYTES
    }
}

/// Parcels, compressed together.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch(#[serde(with = "serde_bytes")] Vec<u8>);

impl Batch {
    /// A batch takes no further parcel once it holds this much.
    pub const FULL_BYTES: usize = 1 << 20;

    /// Compresses parcels.
    pub fn pack(parcels: &[Parcel]) -> io::Result<Self> {
        zstd::bulk::compress(&encode(&parcels), ZSTD_LEVEL).map(Self)
    }

    /// Expands them, unless they are more than a full batch and one article.
    pub fn unpack(&self, max_article_bytes: usize) -> Result<Vec<Parcel>, Malformed> {
        let max_bytes = Self::FULL_BYTES + max_article_bytes + 2 * PARCEL_OVERHEAD_BYTES;
        decode(&zstd::bulk::decompress(&self.0, max_bytes).or(Err(Malformed))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_expands_only_so_far() {
        let parcels = [Parcel { want: 0, edition: Edition::Pur, live: false, article: vec![b'x'; 3 << 20] }];
        let batch = Batch::pack(&parcels).unwrap();
        assert_eq!(batch.unpack(3 << 20).unwrap(), parcels);
        assert_eq!(batch.unpack(1 << 20), Err(Malformed));
    }
}
