//! Packs the articles that answer one request into batches, and passes on what it can as it lies on the disk.

use compeer_protocol::{
    ShortKey, Source,
    mesh::{Batch, Parcel, WholeChunk},
};
use compeer_store::{Chunk, Found, View};

use crate::{
    intake::traffic::Traffic,
    mesh::error::{MeshError, Result},
};

/// An article that is to be sent.
pub(super) struct Requested {
    /// The article's position in the request.
    want: u32,
    found: Found,
}

/// What one frame carries.
pub(super) struct Load {
    pub(super) batch: Batch,
    pub(super) chunks: Vec<WholeChunk>,
    pub(super) articles: u64,
}

pub(super) struct Packer<'a> {
    pub(super) view: &'a View,
    pub(super) traffic: &'a Traffic,
    pub(super) recipient: Source,
    pub(super) max_article_bytes: usize,
    /// The articles that have not been packed yet, oldest first.
    pub(super) waiting: &'a [Requested],
    /// This many of the first waiting articles go without whole chunks: the recipient takes none, or they are in none.
    pub(super) without_chunks: usize,
}

/// Finds those of the articles that are in the view, and gives each once, oldest first.
pub(super) fn find_oldest_first(view: &View, keys: &[ShortKey]) -> Result<Vec<Requested>> {
    let mut requested = Vec::with_capacity(keys.len());
    for (&key, want) in keys.iter().zip(0..) {
        if let Some(found) = view.find(key)? {
            requested.push(Requested { want, found });
        }
    }
    requested.sort_unstable_by_key(|Requested { found, .. }| (found.day, found.handle));
    requested.dedup_by_key(|Requested { found, .. }| found.handle);
    Ok(requested)
}

impl Requested {
    fn parcel(&self, article: Vec<u8>) -> Parcel {
        Parcel { want: self.want, edition: self.found.edition, live: self.found.live, article }
    }
}

impl Packer<'_> {
    /// Gives `None` once all articles are packed.
    pub(super) fn next_load(&mut self) -> Result<Option<Load>> {
        if self.without_chunks == 0 {
            let (first, rest) = self.waiting.split_at(self.count_for_one_load());
            let chunks = self.chunks_within(first)?;
            if !chunks.is_empty() {
                self.waiting = rest;
                return self.load_with_chunks(first, chunks).map(Some);
            }
            self.without_chunks = first.len();
        }
        self.load_without_chunks()
    }

    /// How many of the first waiting articles fit into a load that has whole chunks.
    fn count_for_one_load(&self) -> usize {
        let mut bytes = 0;
        for (count, Requested { found, .. }) in self.waiting.iter().enumerate() {
            bytes += Batch::room_for(found.bytes);
            if bytes > Batch::MAX_BYTES_WITH_CHUNKS {
                return count.max(1);
            }
        }
        self.waiting.len()
    }

    fn chunks_within(&self, articles: &[Requested]) -> Result<Vec<Chunk>> {
        // An article that is too large for the recipient is not even read.
        let fitting = articles.iter().enumerate().filter(|(_, article)| article.found.bytes <= self.max_article_bytes);
        let (positions, handles): (Vec<_>, Vec<_>) =
            fitting.map(|(position, article)| (position, article.found.handle)).unzip();
        let mut chunks = self.view.chunks_within(&handles)?;
        for article in chunks.iter_mut().flat_map(|chunk| &mut chunk.articles) {
            article.position = positions[article.position];
        }
        Ok(chunks)
    }

    /// Every article gets a parcel, so that the recipient learns their order. Those in chunks get empty ones.
    fn load_with_chunks(&self, articles: &[Requested], chunks: Vec<Chunk>) -> Result<Load> {
        let mut is_in_chunk = vec![false; articles.len()];
        for article in chunks.iter().flat_map(|chunk| &chunk.articles) {
            is_in_chunk[article.position] = true;
            let group = article.first_group.as_ref().map_or("", |group| group.as_str());
            self.traffic.note_sent_in(&self.recipient, group.as_bytes(), articles[article.position].found.bytes);
        }
        let mut parcels = Vec::with_capacity(articles.len());
        // A damaged article has no parcel, so the positions of later ones differ.
        let mut parcel_positions = Vec::with_capacity(articles.len());
        for (article, is_in_chunk) in articles.iter().zip(is_in_chunk) {
            parcel_positions.push(parcels.len() as u32);
            parcels.extend(if is_in_chunk { Some(article.parcel(Vec::new())) } else { self.read(article)? });
        }
        let to_send = |Chunk { articles, content }| WholeChunk {
            parcels: articles.iter().map(|article| parcel_positions[article.position]).collect(),
            content,
        };
        Load::new(&parcels, chunks.into_iter().map(to_send).collect())
    }

    fn load_without_chunks(&mut self) -> Result<Option<Load>> {
        let mut parcels = Vec::new();
        let mut batch_bytes = 0;
        while batch_bytes < Batch::FULL_BYTES {
            let Some(article) = self.waiting.split_off_first() else { break };
            self.without_chunks = self.without_chunks.saturating_sub(1);
            if let Some(parcel) = self.read(article)? {
                batch_bytes += parcel.size();
                parcels.push(parcel);
            }
        }
        if parcels.is_empty() { Ok(None) } else { Load::new(&parcels, Vec::new()).map(Some) }
    }

    /// Gives `None` for a damaged article. One that is too large for the recipient gets an empty parcel.
    fn read(&self, article: &Requested) -> Result<Option<Parcel>> {
        if article.found.bytes > self.max_article_bytes {
            return Ok(Some(article.parcel(Vec::new())));
        }
        match self.view.read(article.found.handle) {
            Ok(stored) => {
                self.traffic.note_sent(&self.recipient, &stored.bytes);
                Ok(Some(article.parcel(stored.bytes)))
            }
            Err(error @ compeer_store::Error::Damaged(_)) => {
                tracing::warn!("{error}");
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }
}

impl Load {
    fn new(parcels: &[Parcel], chunks: Vec<WholeChunk>) -> Result<Self> {
        let in_parcels = parcels.iter().filter(|parcel| !parcel.article.is_empty()).count();
        let in_chunks: usize = chunks.iter().map(|chunk| chunk.parcels.len()).sum();
        let batch = Batch::pack(parcels).map_err(MeshError::Local)?;
        Ok(Self { batch, chunks, articles: (in_parcels + in_chunks) as u64 })
    }
}
