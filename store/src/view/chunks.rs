//! Gives out articles as they lie in the packs, still compressed.

use compeer_protocol::{GroupName, article::ContentChunk};
use foldhash::HashMap;

use super::scoped::{Handle, View};
use crate::{
    archive::record::{Filing, StoredChunk},
    base::error::Result,
};

/// A content chunk that holds only articles which the caller may read.
pub struct Chunk {
    /// The chunk's articles, in order.
    pub articles: Vec<ChunkedArticle>,
    /// The chunk as it is stored. It has not been expanded, so it may turn out to be damaged.
    pub content: ContentChunk,
}

/// One article of a [`Chunk`].
pub struct ChunkedArticle {
    /// The position of the article's handle among those that the caller gave.
    pub position: usize,
    /// The first group that the article is filed in.
    pub first_group: Option<GroupName>,
}

impl View {
    /// Gives each compressed chunk all of whose articles are among these. A chunk with any other article is left out, so
    /// this reveals no more than [reading](Self::read) each would.
    pub fn chunks_within(&self, handles: &[Handle]) -> Result<Vec<Chunk>> {
        let records: Vec<_> = handles.iter().map(|handle| handle.0).collect();
        let positions: HashMap<_, _> = records.iter().copied().zip(0..).collect();
        let article_of = |Filing { seq, first_group }| ChunkedArticle { position: positions[&seq], first_group };
        let chunk_of = |StoredChunk { filings, content }| Chunk {
            articles: filings.into_iter().map(article_of).collect(),
            content,
        };
        Ok(self.store.archive.chunks_within(&records)?.into_iter().map(chunk_of).collect())
    }
}
