//! Content chunks: a few articles, compressed together. Packs store them, and members pass them on unchanged.
//!
//! A chunk's text is an rnews batch, in which each article follows a line `#! rnews LENGTH`. It says nothing of any node.

use std::{io::Write, sync::Arc};

use flate2::{Crc, Decompress, FlushDecompress, Status};
use serde::{Deserialize, Serialize};

/// Reading one article expands its whole chunk. So a chunk with several articles may have only this much text.
const MAX_SHARED_BYTES: usize = 32 << 10;
const MAX_ARTICLES: usize = 256;
const LINE_START: &[u8] = b"#! rnews ";
/// The longest that the line before an article can be.
const MAX_LINE_BYTES: usize = 20;
/// The inflater slows down once it has less room left than this.
const INFLATER_SLACK_BYTES: usize = 512;

/// A gzip member without its header: a deflate stream, then the CRC-32 and the length of its text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContentChunk(#[serde(with = "serde_bytes")] Vec<u8>);

/// Why a chunk is not accepted.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadChunk {
    /// It is too large or fails its checksum. Damage on an honest sender's disk can cause either.
    #[error("a chunk that cannot be expanded")]
    Unsound,
    /// It expands, but is not what a node writes: it holds something besides articles, or too many of them.
    #[error("a chunk with something else in it")]
    Malformed,
}

/// Where an article lies in a chunk that has been checked.
#[derive(Debug, Clone)]
pub struct Seat {
    chunk: Arc<ContentChunk>,
    position: usize,
    count: usize,
}

/// The text of one article of a chunk, which has not been parsed yet.
#[derive(Debug)]
pub struct Unpacked {
    pub(super) bytes: Vec<u8>,
    pub(super) seat: Seat,
}

impl ContentChunk {
    /// Takes the bytes of a chunk, without checking them.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    /// The chunk as it is stored and sent.
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    /// How long the chunk says that its text is.
    pub fn text_bytes(&self) -> usize {
        self.0.last_chunk().map_or(0, |&length| u32::from_le_bytes(length) as usize)
    }

    /// Whether a member would accept the chunk, if it has this many articles.
    pub fn may_hold(&self, articles: usize) -> bool {
        (1..=self.max_articles()).contains(&articles)
    }

    fn max_articles(&self) -> usize {
        if self.text_bytes() <= MAX_SHARED_BYTES { MAX_ARTICLES } else { 1 }
    }

    /// Appends an article to the text of a chunk.
    pub fn write_article(article: &[u8], text: &mut Vec<u8>) {
        text.extend_from_slice(LINE_START);
        writeln!(text, "{}", article.len()).expect("writing to memory cannot fail");
        text.extend_from_slice(article);
    }

    /// Takes the first article off the text of a chunk.
    pub fn take_article<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
        let rest = text.strip_prefix(LINE_START)?;
        let digits = &rest[..rest.iter().take_while(|byte| byte.is_ascii_digit()).count()];
        if digits.len() > 1 && digits[0] == b'0' {
            return None;
        }
        let length = str::from_utf8(digits).ok()?.parse().ok()?;
        let (article, rest) = rest[digits.len()..].strip_prefix(b"\n")?.split_at_checked(length)?;
        *text = rest;
        Some(article)
    }

    /// Expands a chunk from another node, and checks that every byte of it belongs to one of the articles that it gives.
    pub fn unpack(self, max_article_bytes: usize) -> Result<Vec<Unpacked>, BadChunk> {
        let text = self.expand(MAX_SHARED_BYTES.max(max_article_bytes + MAX_LINE_BYTES))?;
        let mut articles = Vec::new();
        let mut rest = &text[..];
        while articles.len() < self.max_articles()
            && let Some(article) = Self::take_article(&mut rest)
        {
            articles.push(article);
        }
        if articles.is_empty() || !rest.is_empty() {
            return Err(BadChunk::Malformed);
        }
        let chunk = Arc::new(self);
        let count = articles.len();
        let seated = |(position, article): (usize, &[u8])| Unpacked {
            bytes: article.to_vec(),
            seat: Seat { chunk: chunk.clone(), position, count },
        };
        Ok(articles.into_iter().enumerate().map(seated).collect())
    }

    /// This uses zlib's inflater. The quicker libdeflate accepts faulty streams, at which `zcat` would stop reading a pack.
    fn expand(&self, max_bytes: usize) -> Result<Vec<u8>, BadChunk> {
        let Some((stream, trailer)) = self.0.split_last_chunk::<8>() else { return Err(BadChunk::Unsound) };
        if self.text_bytes() > max_bytes {
            return Err(BadChunk::Unsound);
        }
        let mut text = Vec::with_capacity(self.text_bytes() + INFLATER_SLACK_BYTES);
        let mut inflater = Decompress::new(false);
        let status = inflater.decompress_vec(stream, &mut text, FlushDecompress::Finish);
        let mut crc = Crc::new();
        crc.update(&text);
        let is_as_stated = text.len() == self.text_bytes() && crc.sum().to_le_bytes() == trailer[..4];
        if !matches!(status, Ok(Status::StreamEnd)) || !is_as_stated {
            return Err(BadChunk::Unsound);
        }
        if inflater.total_in() == stream.len() as u64 { Ok(text) } else { Err(BadChunk::Malformed) }
    }
}

impl Seat {
    /// The chunk, which all its articles share.
    pub fn chunk(&self) -> &Arc<ContentChunk> {
        &self.chunk
    }

    /// The article's position in the chunk, from 0.
    pub fn position(&self) -> usize {
        self.position
    }

    /// How many articles the chunk has.
    pub fn count(&self) -> usize {
        self.count
    }
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, write::GzEncoder};
    use proptest::{collection::vec, prelude::*};

    use super::*;

    fn deflated(text: &[u8]) -> Vec<u8> {
        const GZIP_HEADER_BYTES: usize = 10;
        let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
        gzip.write_all(text).unwrap();
        gzip.finish().unwrap().split_off(GZIP_HEADER_BYTES)
    }

    fn text_of(articles: &[Vec<u8>]) -> Vec<u8> {
        let mut text = Vec::new();
        for article in articles {
            ContentChunk::write_article(article, &mut text);
        }
        text
    }

    fn unpack(chunk: Vec<u8>) -> Result<Vec<Vec<u8>>, BadChunk> {
        Ok(ContentChunk(chunk).unpack(50_000)?.into_iter().map(|article| article.bytes).collect())
    }

    #[test]
    fn a_chunk_may_hold_nothing_but_a_few_articles() {
        let sound = deflated(b"#! rnews 2\nhi");
        assert_eq!(unpack(sound.clone()), Ok(vec![b"hi".to_vec()]));
        for text in [
            &b""[..],
            b"#! rnews 2\nhi there",
            b"#! rnews 3\nhi",
            b"#! rnews 02\nhi",
            b"#! rnews +2\nhi",
            b"#! rnews 2 source=x\nhi",
            &text_of(&vec![Vec::new(); MAX_ARTICLES + 1]),
            &text_of(&vec![vec![b'x'; MAX_SHARED_BYTES / 2]; 2]),
        ] {
            assert_eq!(unpack(deflated(text)), Err(BadChunk::Malformed), "{:.40}", String::from_utf8_lossy(text));
        }
        let trailer = &sound[sound.len() - 8..];
        assert_eq!(unpack([&sound, &b"smuggled"[..], trailer].concat()), Err(BadChunk::Malformed));
        assert_eq!(unpack([&sound, &b"1234"[..], &trailer[4..]].concat()), Err(BadChunk::Unsound));
        assert!(unpack(deflated(&text_of(&[vec![b'x'; 50_000]]))).is_ok());
        assert_eq!(unpack(deflated(&text_of(&[vec![b'x'; 51_000]]))), Err(BadChunk::Unsound));
    }

    proptest! {
        #![proptest_config(crate::seeded(300))]
        #[test]
        fn damage_never_gives_other_articles(articles in vec(any::<Vec<u8>>(), 1..6), at: prop::sample::Index, bit in 0..8u8) {
            let mut chunk = deflated(&text_of(&articles));
            prop_assert_eq!(unpack(chunk.clone()), Ok(articles.clone()));
            prop_assert!(unpack(chunk[..at.index(chunk.len())].to_vec()).is_err());
            *at.get_mut(&mut chunk) ^= 1u8 << bit;
            prop_assert!(unpack(chunk).ok().is_none_or(|unpacked| unpacked == articles));
        }
    }
}
