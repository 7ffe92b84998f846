//! A bundle is a few records that are stored and read together.
//!
//! In version 2 of the format it is two chunks: a label with the records' lines, and then a content chunk with their
//! articles. In version 1 it is one chunk, in which each article follows its line.

use std::{iter, sync::Arc};

use compeer_protocol::article::ContentChunk;
use quick_cache::Weighter;

use super::{
    cache_weight::ByLength,
    chunk::{self, ChunkKind},
    record::RecordLine,
};

/// Where a record is in its pack.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct RecordPlace {
    /// Where the record's bundle starts in the pack.
    pub(super) offset: u32,
    /// The bundle's length in the pack. It is zero where there is no record.
    pub(super) length: u32,
    /// Where the record's line starts in the text of the bundle's first chunk.
    pub(super) start: u32,
}

/// A bundle that has been expanded.
pub(super) enum Bundle {
    Labelled { label: Vec<u8>, content: Vec<u8> },
    OfVersion1(Vec<u8>),
}

impl<K> Weighter<K, Arc<Bundle>> for ByLength {
    fn weight(&self, _: &K, bundle: &Arc<Bundle>) -> u64 {
        match &**bundle {
            Bundle::Labelled { label, content } => (label.capacity() + content.capacity()) as u64,
            Bundle::OfVersion1(text) => text.capacity() as u64,
        }
    }
}

/// One record of a [`Bundle`].
pub(super) struct StoredRecord<'a> {
    /// See [`RecordPlace::start`].
    pub(super) start: u32,
    pub(super) line: RecordLine<'a>,
    pub(super) article: &'a [u8],
}

/// A bundle of version 2 whose label has been expanded, and whose content is still compressed.
pub(super) struct Unopened {
    label: Vec<u8>,
    pub(super) content: ContentChunk,
}

impl Unopened {
    /// Gives `None` if the bundle that lies at `offset` is of version 1, is stored without compression, or has a
    /// damaged label.
    pub(super) fn of(bytes: &[u8], offset: u32) -> Option<Self> {
        let [label, content] = bodies_of(bytes, offset)?;
        if !chunk::is_compressed(content) {
            return None;
        }
        Some(Self { label: chunk::expand(label)?, content: ContentChunk::new(content.to_vec()) })
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = RecordLine<'_>> {
        let mut rest = &self.label[..];
        iter::from_fn(move || RecordLine::take(&mut rest))
    }
}

/// The bodies of the label and of the content chunk, in a bundle of version 2 that lies at `offset`.
fn bodies_of(bytes: &[u8], offset: u32) -> Option<[&[u8]; 2]> {
    let (ChunkKind::Label(length), rest) = chunk::split_header(bytes, offset.into())? else { return None };
    let (label, rest) = rest.split_at_checked(length)?;
    let content_offset = u64::from(offset) + (bytes.len() - rest.len()) as u64;
    let (ChunkKind::Other, content) = chunk::split_header(rest, content_offset)? else { return None };
    Some([label, content])
}

impl Bundle {
    /// Expands the bundle that lies at `offset`. Gives `None` if it is damaged.
    pub(super) fn expand(bytes: &[u8], offset: u32) -> Option<Self> {
        if let (ChunkKind::Other, body) = chunk::split_header(bytes, offset.into())? {
            return chunk::expand(body).map(Self::OfVersion1);
        }
        let [label, content] = bodies_of(bytes, offset)?;
        Some(Self::Labelled { label: chunk::expand(label)?, content: chunk::expand(content)? })
    }

    /// Gives the records in order, and then `None` once if anything is left that is no record.
    pub(super) fn records(&self) -> impl Iterator<Item = Option<StoredRecord<'_>>> {
        let (all_lines, mut content) = match self {
            Self::Labelled { label, content } => (&label[..], Some(&content[..])),
            Self::OfVersion1(text) => (&text[..], None),
        };
        let mut lines = all_lines;
        iter::from_fn(move || {
            if lines.is_empty() && content.is_none_or(<[u8]>::is_empty) {
                return None;
            }
            let start = (all_lines.len() - lines.len()) as u32;
            let record = take_record(&mut lines, content.as_mut());
            if record.is_none() {
                lines = &[];
                content = None;
            }
            Some(record.map(|(line, article)| StoredRecord { start, line, article }))
        })
    }

    pub(super) fn record_at(&self, start: u32) -> Option<StoredRecord<'_>> {
        self.records().flatten().find(|record| record.start == start)
    }
}

/// Takes a record's line, and then its article: off `content` if there is any, and else from after the line.
fn take_record<'a>(lines: &mut &'a [u8], content: Option<&mut &'a [u8]>) -> Option<(RecordLine<'a>, &'a [u8])> {
    let line = RecordLine::take(lines)?;
    let length = line.article_bytes()?;
    let article = match content {
        Some(content) => ContentChunk::take_article(content).filter(|article| article.len() == length)?,
        None => lines.split_off(..length)?,
    };
    Some((line, article))
}
