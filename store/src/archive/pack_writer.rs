//! Lays records out as the bytes of a pack, in bundles.

use std::{
    io::{self, Write},
    sync::Arc,
};

use compeer_protocol::{
    Article,
    article::{ContentChunk, Seat},
};
use foldhash::HashMap;

use super::{
    bundle::RecordPlace,
    chunk::{self, ChunkKind, Deflater, Packing},
    record::Header,
};
use crate::base::position::Seq;

pub(super) const FIRST_LINE: &[u8] = b"#! compeer-pack 2\n";
/// Larger bundles compress better, smaller ones are quicker to read one article from.
const BUNDLE_BYTES: usize = 8 << 10;

pub(super) struct PackWriter<W> {
    out: W,
    offset: u64,
    for_labels: Deflater,
    for_content: Deflater,
    /// The two texts of the bundle that is being filled.
    label: Vec<u8>,
    content: Vec<u8>,
    places: Vec<(Seq, RecordPlace)>,
    /// How many of `places` are in bundles that have been written, and so know their offset and length.
    places_closed: usize,
}

impl<W: Write> PackWriter<W> {
    /// Continues a pack that is `offset` bytes long, or starts one.
    pub(super) fn new(mut out: W, mut offset: u64, packing: Packing) -> io::Result<Self> {
        let mut for_content = Deflater::new(packing);
        if offset == 0 {
            offset = chunk::write(&mut out, 0, ChunkKind::Other, for_content.body_of(FIRST_LINE)?)?;
        }
        Ok(Self {
            out,
            offset,
            for_labels: Deflater::new(packing),
            for_content,
            label: Vec::new(),
            content: Vec::new(),
            places: Vec::new(),
            places_closed: 0,
        })
    }

    /// Writes the records of one commit. A chunk that has come from another node is kept as it is, if all its articles
    /// are among them.
    pub(super) fn push_all(&mut self, records: &[(&Header, &Article)]) -> io::Result<()> {
        let mut by_chunk = HashMap::<*const ContentChunk, Vec<(&Header, &Article)>>::default();
        for &(header, article) in records {
            if let Some(seat) = article.seat() {
                by_chunk.entry(Arc::as_ptr(seat.chunk())).or_default().push((header, article));
            }
        }
        by_chunk.retain(|_, sharers| fill_their_chunk(sharers));
        let is_in_kept_chunk =
            |article: &Article| article.seat().is_some_and(|seat| by_chunk.contains_key(&Arc::as_ptr(seat.chunk())));
        for &(header, article) in records.iter().filter(|(_, article)| !is_in_kept_chunk(article)) {
            self.push(header, article.bytes())?;
        }
        // Going by the records, and not by the map, gives the chunks the same order every time.
        for seat in records.iter().filter_map(|(_, article)| article.seat()) {
            let Some(mut sharers) = by_chunk.remove(&Arc::as_ptr(seat.chunk())) else { continue };
            sharers.sort_by_key(|(_, article)| article.seat().map(Seat::position));
            self.push_chunk(sharers.iter().map(|&(header, article)| (header, article.bytes().len())), seat.chunk())?;
        }
        Ok(())
    }

    pub(super) fn push(&mut self, header: &Header, article: &[u8]) -> io::Result<()> {
        if self.label.len() + self.content.len() >= BUNDLE_BYTES || article.len() >= BUNDLE_BYTES {
            self.close_bundle(None)?;
        }
        self.add_line(header, article.len());
        ContentChunk::write_article(article, &mut self.content);
        Ok(())
    }

    /// Writes a content chunk as it is. `records` are those of its articles, in order, each with the article's length.
    pub(super) fn push_chunk<'a>(
        &mut self,
        records: impl Iterator<Item = (&'a Header, usize)>,
        content: &ContentChunk,
    ) -> io::Result<()> {
        self.close_bundle(None)?;
        for (header, article_bytes) in records {
            self.add_line(header, article_bytes);
        }
        self.close_bundle(Some(content))
    }

    pub(super) fn finish(mut self) -> io::Result<(W, Vec<(Seq, RecordPlace)>)> {
        self.close_bundle(None)?;
        Ok((self.out, self.places))
    }

    fn add_line(&mut self, header: &Header, article_bytes: usize) {
        self.places.push((header.seq, RecordPlace { start: self.label.len() as u32, ..RecordPlace::default() }));
        header.write(article_bytes, &mut self.label);
    }

    /// Writes the label so far. Its articles are in `ready_made`, or else have been gathered.
    fn close_bundle(&mut self, ready_made: Option<&ContentChunk>) -> io::Result<()> {
        if self.label.is_empty() {
            return Ok(());
        }
        let start = self.offset;
        let label = self.for_labels.body_of(&self.label)?;
        self.offset += chunk::write(&mut self.out, self.offset, ChunkKind::Label(label.len()), label)?;
        let content = match ready_made {
            Some(chunk) => chunk.bytes(),
            None => self.for_content.body_of(&self.content)?,
        };
        self.offset += chunk::write(&mut self.out, self.offset, ChunkKind::Other, content)?;
        for (_, place) in &mut self.places[self.places_closed..] {
            place.offset = u32::try_from(start).map_err(io::Error::other)?;
            place.length = (self.offset - start) as u32;
        }
        self.places_closed = self.places.len();
        self.label.clear();
        self.content.clear();
        Ok(())
    }
}

/// Whether these articles, which came in one chunk, are all of its articles, each once.
fn fill_their_chunk(sharers: &[(&Header, &Article)]) -> bool {
    let seats: Vec<_> = sharers.iter().filter_map(|(_, article)| article.seat()).collect();
    let is_taken = |position| seats.iter().any(|seat| seat.position() == position);
    seats.len() == seats[0].count() && (0..seats.len()).all(is_taken) && chunk::is_compressed(seats[0].chunk().bytes())
}
