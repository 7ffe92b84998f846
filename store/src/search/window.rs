//! The matches and scores of one window of articles. A search reads a segment a window at a time, to bound its memory.

use tantivy::{DocId, Score};

/// The number of neighbouring articles in a window. Their scores fit the processor's first cache.
pub(super) const WINDOW: u32 = 4096;
const WORDS: usize = WINDOW as usize / 64;

/// Where an article is within its window.
#[inline(always)]
fn offset(doc: DocId) -> usize {
    (doc % WINDOW) as usize
}

/// The scores of the articles in one window.
pub(super) struct Scores {
    by_offset: [Score; WINDOW as usize],
    /// No article of the window has a higher score.
    pub(super) highest: Score,
    /// An article with a lower score cannot be a hit, so its score may be left at 0. This never falls within a segment.
    pub(super) needed: Score,
}

impl Scores {
    pub(super) fn new() -> Self {
        Self { by_offset: [0.0; WINDOW as usize], highest: 0.0, needed: 0.0 }
    }

    #[inline(always)]
    pub(super) fn of(&self, doc: DocId) -> Score {
        self.by_offset[offset(doc)]
    }

    #[inline(always)]
    pub(super) fn add(&mut self, doc: DocId, score: Score) {
        let sum = self.of(doc) + score;
        self.by_offset[offset(doc)] = sum;
        if sum > self.highest {
            self.highest = sum;
        }
    }

    /// Sets every score to 0, for the next window.
    pub(super) fn clear(&mut self) {
        if self.highest > 0.0 {
            self.by_offset.fill(0.0);
            self.highest = 0.0;
        }
    }
}

/// Some of the articles of one window.
#[derive(Clone)]
pub(super) struct Selection {
    /// The window's first article, whose number is a multiple of [`WINDOW`].
    start: DocId,
    bits: [u64; WORDS],
}

impl Selection {
    /// Selects the whole of the window that holds `doc`, in a segment that has `segment_docs` articles.
    pub(super) fn whole_window(doc: DocId, segment_docs: DocId) -> Self {
        let start = doc - doc % WINDOW;
        let count = (segment_docs - start).min(WINDOW) as usize;
        let mut bits = [0; WORDS];
        bits[..count / 64].fill(u64::MAX);
        if let Some(partial) = bits.get_mut(count / 64) {
            *partial = (1 << (count % 64)) - 1;
        }
        Self { start, bits }
    }

    /// Selects nothing, in the same window.
    pub(super) fn emptied(&self) -> Self {
        Self { start: self.start, bits: [0; WORDS] }
    }

    /// The first article of the next window.
    pub(super) fn end(&self) -> DocId {
        self.start + WINDOW
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bits == [0; WORDS]
    }

    #[inline(always)]
    pub(super) fn insert(&mut self, doc: DocId) {
        self.bits[offset(doc) / 64] |= 1 << (doc % 64);
    }

    /// Inserts articles that are in rising order. The bits of neighbours are gathered first, which spares most writes.
    pub(super) fn insert_all(&mut self, docs: &[DocId]) {
        let mut index = 0;
        let mut word = 0;
        for &doc in docs {
            if offset(doc) / 64 != index {
                self.bits[index] |= word;
                index = offset(doc) / 64;
                word = 0;
            }
            word |= 1 << (doc % 64);
        }
        self.bits[index] |= word;
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        for (mine, theirs) in self.bits.iter_mut().zip(&other.bits) {
            *mine |= theirs;
        }
    }

    pub(super) fn remove_all(&mut self, other: &Self) {
        for (mine, theirs) in self.bits.iter_mut().zip(&other.bits) {
            *mine &= !theirs;
        }
    }

    pub(super) fn keep_only(&mut self, other: &Self) {
        for (mine, theirs) in self.bits.iter_mut().zip(&other.bits) {
            *mine &= theirs;
        }
    }

    /// The first selected article that is not before `doc`.
    #[inline(always)]
    pub(super) fn first_from(&self, doc: DocId) -> Option<DocId> {
        let from = doc.saturating_sub(self.start);
        let mut index = from / 64;
        let mut word = self.bits.get(index as usize)? & (u64::MAX << (from % 64));
        while word == 0 {
            index += 1;
            word = *self.bits.get(index as usize)?;
        }
        Some(self.start + index * 64 + word.trailing_zeros())
    }

    /// Puts the selected articles in `docs` in rising order, in place of what was there.
    pub(super) fn list(&self, docs: &mut Vec<DocId>) {
        docs.clear();
        for (mut word, first) in self.bits.into_iter().zip((self.start..).step_by(64)) {
            let filled = docs.len();
            docs.resize(filled + word.count_ones() as usize, 0);
            for doc in &mut docs[filled..] {
                *doc = first | word.trailing_zeros();
                word &= word.wrapping_sub(1);
            }
        }
    }
}
