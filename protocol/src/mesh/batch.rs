//! Batches: the compressed form in which articles travel between members.

use std::io;

use serde::{Deserialize, Serialize};

use super::encoding::{Malformed, decode, decode_with_trailer, encode};
use crate::{article::chunk::ContentChunk, edition::Edition};

/// This level of zstd compresses faster than a node can store articles, and nearly as well as the next levels.
const ZSTD_LEVEL: i32 = 3;
/// The most bytes that an encoded parcel takes, beyond those of its article.
const PARCEL_OVERHEAD_BYTES: usize = 16;

/// One article in the answer to a request for articles.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parcel {
    /// The article's index in the request.
    pub want: u32,
    /// The narrowest edition that holds the article at the sender.
    pub edition: Edition,
    /// Whether the article reached the sender as news, and not as part of an old archive.
    pub live: bool,
    /// The article as it is stored. It is empty if the article is in a [`WholeChunk`], or is over the puller's size limit.
    #[serde(with = "serde_bytes")]
    pub article: Vec<u8>,
}

impl Parcel {
    /// Returns how many bytes the parcel counts for towards [`Batch::FULL_BYTES`].
    pub fn size(&self) -> usize {
        self.article.len() + PARCEL_OVERHEAD_BYTES
    }
}

/// A chunk of the responder's archive, which is sent as it lies there. A list of these may follow a batch in its frame.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WholeChunk {
    /// For each of the chunk's articles, the position of its parcel in the batch.
    pub parcels: Vec<u32>,
    /// The articles.
    pub content: ContentChunk,
}

impl WholeChunk {
    /// Decodes a batch's trailer. It fails as soon as the chunks claim more than `max_articles` in all, or one claims none.
    pub fn decode_all(trailer: &[u8], mut max_articles: usize) -> Result<Vec<Self>, Malformed> {
        let (count, mut rest): (usize, _) = decode_with_trailer(trailer)?;
        let mut chunks = Vec::new();
        for _ in 0..count {
            // A chunk's encoding starts with the number of its parcels.
            let articles: usize = decode(rest)?;
            max_articles = max_articles.checked_sub(articles).filter(|_| articles > 0).ok_or(Malformed)?;
            let (chunk, after) = decode_with_trailer(rest)?;
            chunks.push(chunk);
            rest = after;
        }
        Ok(chunks)
    }
}

/// Several parcels, compressed together.
#[derive(Debug, Serialize, Deserialize)]
pub struct Batch(#[serde(with = "serde_bytes")] Vec<u8>);

impl Batch {
    /// The size, before compression, at which a batch takes no further parcel.
    pub const FULL_BYTES: usize = 1 << 20;
    /// The most that a batch and its whole chunks hold before compression, unless they hold just one article.
    /// A chunk is sent whole only if all its articles are in one batch, so such a batch is large.
    pub const MAX_BYTES_WITH_CHUNKS: usize = 8 << 20;

    /// Returns how many bytes an article of this size counts for towards [`Self::MAX_BYTES_WITH_CHUNKS`].
    pub fn room_for(article_bytes: usize) -> usize {
        article_bytes + 2 * PARCEL_OVERHEAD_BYTES
    }

    /// Compresses parcels into a batch.
    pub fn pack(parcels: &[Parcel]) -> io::Result<Self> {
        zstd::bulk::compress(&encode(&parcels), ZSTD_LEVEL).map(Self)
    }

    /// Decompresses the parcels. It fails if they are larger than a full batch plus one article of `max_article_bytes`.
    pub fn unpack(&self, max_article_bytes: usize) -> Result<Vec<Parcel>, Malformed> {
        let max_bytes = Self::FULL_BYTES + max_article_bytes + 2 * PARCEL_OVERHEAD_BYTES;
        decode(&zstd::bulk::decompress(&self.0, max_bytes).or(Err(Malformed))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_claim_no_more_articles_than_are_awaited() {
        let chunk = |articles| WholeChunk { parcels: vec![0; articles], content: ContentChunk::new(vec![1, 2]) };
        let chunks = vec![chunk(2), chunk(3)];
        assert_eq!(WholeChunk::decode_all(&encode(&chunks), 4), Err(Malformed));
        assert_eq!(WholeChunk::decode_all(&encode(&chunks), 5), Ok(chunks));
        assert_eq!(WholeChunk::decode_all(&encode(&vec![chunk(0)]), 5), Err(Malformed));
    }

    #[test]
    fn a_batch_expands_only_so_far() {
        let parcels = [Parcel { want: 0, edition: Edition::Pur, live: false, article: vec![b'x'; 3 << 20] }];
        let batch = Batch::pack(&parcels).unwrap();
        assert_eq!(batch.unpack(3 << 20).unwrap(), parcels);
        assert_eq!(batch.unpack(1 << 20), Err(Malformed));
    }
}
