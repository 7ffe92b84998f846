//! Carries out the lookups of a plan in one segment, a window at a time.
//!
//! Every match has to be counted, even if it is not scored. Tantivy's own unions and intersections make several calls
//! for each match. Here its lists of articles are read a block at a time, and combined as bits.

use std::ops::RangeInclusive;

use tantivy::{
    DocId, DocSet, SeekDangerResult, SegmentReader, TERMINATED,
    fieldnorm::FieldNormReader,
    postings::BlockSegmentPostings,
    query::{Bm25Weight, Scorer},
    schema::IndexRecordOption,
};

use super::{
    plan::{Lookup, Plan},
    term_range::DocBits,
    window::{Scores, Selection},
};
use crate::index::search::{
    columns::Columns,
    rows::Rows,
    schema::{FIELDS, year_of},
};

/// Finds the articles of one segment that meet a plan. It must be given windows in rising order.
pub(super) struct AllOf<'a> {
    wanted: Vec<AnyOf<'a>>,
    unwanted: AnyOf<'a>,
}

impl<'a> AllOf<'a> {
    pub(super) fn open(plan: &'a Plan, segment: &SegmentReader, columns: &'a Columns) -> tantivy::Result<Self> {
        let open = |lookups| AnyOf::open(plan, lookups, segment, columns);
        let mut wanted = plan.wanted.iter().map(|lookups| open(lookups)).collect::<tantivy::Result<Vec<_>>>()?;
        // The rarest condition goes first, so that the others have few candidates to look at.
        wanted.sort_by_cached_key(AnyOf::cost);
        Ok(Self { wanted, unwanted: open(&plan.unwanted)? })
    }

    fn cost(&self) -> u64 {
        self.wanted.first().map_or(u32::MAX.into(), AnyOf::cost)
    }

    /// No article before this one is still to be found.
    pub(super) fn next(&self) -> DocId {
        self.wanted.iter().map(AnyOf::next).max().unwrap_or(0)
    }

    /// Gives those of the candidates that are found, and adds to their scores. It may add to other scores too.
    pub(super) fn select(&mut self, mut candidates: Selection, scores: &mut Scores) -> Selection {
        for condition in &mut self.wanted {
            candidates = condition.select(&candidates, scores);
        }
        let excluded = self.unwanted.select(&candidates, scores);
        candidates.remove_all(&excluded);
        candidates
    }
}

/// Finds the articles of one segment that any of several lookups finds. It must be given windows in rising order.
struct AnyOf<'a> {
    cursors: Vec<Cursor<'a>>,
}

impl<'a> AnyOf<'a> {
    fn open(
        plan: &Plan,
        lookups: &'a [Lookup],
        segment: &SegmentReader,
        columns: &'a Columns,
    ) -> tantivy::Result<Self> {
        let mut cursors = Vec::new();
        for lookup in lookups {
            match lookup {
                Lookup::Term { term, scoring } => {
                    let detail =
                        if scoring.is_some() { IndexRecordOption::WithFreqs } else { IndexRecordOption::Basic };
                    let Some(blocks) = segment.inverted_index(term.field())?.read_block_postings(term, detail)? else {
                        continue;
                    };
                    let purpose = match scoring {
                        Some(weight) => Purpose::Score(WordScorer {
                            weight,
                            lengths: segment.get_fieldnorms_reader(term.field())?,
                            is_whole_score: plan.has_one_phrase,
                            too_few_uses: Box::new([0; 256]),
                        }),
                        None => Purpose::Select,
                    };
                    cursors.push(Cursor::of_blocks(blocks, purpose));
                }
                Lookup::Delegated { weight, is_scored } => {
                    let (first, scorer) = weight.scorer_danger(segment, 0, 1.0)?;
                    let next = match first {
                        SeekDangerResult::Found => 0,
                        SeekDangerResult::SeekLowerBound(bound) => bound,
                    };
                    cursors.push(Cursor { next, source: Source::Scorer { scorer, is_scored: *is_scored } });
                }
                Lookup::Days(codes) => cursors.extend(year_cursors(codes, segment, &columns.rows)?),
                Lookup::Terms(range) => cursors.push(Cursor::of_bits(range.docs(segment)?)),
                Lookup::Key(key) => cursors.push(Cursor::of_bits(DocBits::of(segment, columns.docs_with_key(*key)))),
                Lookup::Thread(thread) => {
                    cursors.push(Cursor::of_bits(DocBits::of(segment, columns.docs_with_root(thread.0))));
                }
                Lookup::Nested(inner) => {
                    let all = AllOf::open(inner, segment, columns)?;
                    cursors.push(Cursor { next: all.next(), source: Source::Nested(all) });
                }
            }
        }
        Ok(Self { cursors })
    }

    /// About how much work it is to find all the articles.
    fn cost(&self) -> u64 {
        self.cursors.iter().map(Cursor::cost).sum()
    }

    /// No article before this one is still to be found.
    fn next(&self) -> DocId {
        self.cursors.iter().map(|cursor| cursor.next).min().unwrap_or(TERMINATED)
    }

    /// Gives those of the candidates that are found, and adds to their scores. It may add to other scores too.
    fn select(&mut self, candidates: &Selection, scores: &mut Scores) -> Selection {
        let mut found = candidates.emptied();
        for cursor in &mut self.cursors {
            if cursor.next >= candidates.end() {
                continue;
            }
            let mut wanted = candidates.clone();
            if !cursor.is_scored() {
                wanted.remove_all(&found);
            }
            found.add_all(&cursor.select(&wanted, scores));
        }
        found
    }
}

/// Opens a cursor for each year of the range that the segment has. A segment that has none is not read any further.
fn year_cursors<'a>(
    codes: &RangeInclusive<u32>,
    segment: &SegmentReader,
    rows: &'a Rows,
) -> tantivy::Result<Vec<Cursor<'a>>> {
    let index = segment.inverted_index(FIELDS.year)?;
    let first = year_of(*codes.start()).to_be_bytes();
    let last = year_of(*codes.end()).to_be_bytes();
    let mut years = index.terms().range().ge(first).le(last).into_stream()?;
    let mut cursors = Vec::new();
    while years.advance() {
        let blocks = index.read_block_postings_from_terminfo(years.value(), IndexRecordOption::Basic)?;
        let may_be_partial = years.key() == first || years.key() == last;
        let purpose = if may_be_partial { Purpose::CheckDay(codes.clone(), rows) } else { Purpose::Select };
        cursors.push(Cursor::of_blocks(blocks, purpose));
    }
    Ok(cursors)
}

/// How far one list of articles has been read.
struct Cursor<'a> {
    /// No article before this one is still to be found.
    next: DocId,
    source: Source<'a>,
}

enum Source<'a> {
    Blocks { blocks: Box<BlockSegmentPostings>, purpose: Purpose<'a> },
    Scorer { scorer: Box<dyn Scorer>, is_scored: bool },
    Bits(DocBits),
    Nested(AllOf<'a>),
}

/// What is done with each article in a term's list.
enum Purpose<'a> {
    Select,
    /// The article is selected and scored.
    Score(WordScorer<'a>),
    /// The article is selected if the code of its day is in the range.
    CheckDay(RangeInclusive<u32>, &'a Rows),
}

/// Scores articles by how often they use one word, for their length.
struct WordScorer<'a> {
    weight: &'a Bm25Weight,
    /// The length of each article, as one of 256 classes.
    lengths: FieldNormReader,
    /// Whether nothing else adds to the scores, so that this word alone can rule an article out.
    is_whole_score: bool,
    /// For each class of length, the most uses of the word that have been seen to fall short of a hit.
    /// Tantivy's own bounds for whole blocks are not used, since they can lose hits when there are several segments.
    too_few_uses: Box<[u32; 256]>,
}

impl WordScorer<'_> {
    /// Adds to the scores of those articles that may be hits. `uses` says how often each article has the word.
    fn score(&mut self, docs: &[DocId], uses: &[u32], scores: &mut Scores) {
        let needed = if self.is_whole_score { scores.needed } else { 0.0 };
        let too_few_uses = &mut *self.too_few_uses;
        for (&doc, &uses) in docs.iter().zip(uses) {
            let length = self.lengths.fieldnorm_id(doc);
            if uses <= too_few_uses[usize::from(length)] {
                continue;
            }
            let score = self.weight.score(length, uses);
            if score < needed {
                too_few_uses[usize::from(length)] = uses;
            } else {
                scores.add(doc, score);
            }
        }
    }
}

impl<'a> Cursor<'a> {
    fn of_blocks(blocks: BlockSegmentPostings, purpose: Purpose<'a>) -> Self {
        Self { next: blocks.doc(0), source: Source::Blocks { blocks: Box::new(blocks), purpose } }
    }

    fn of_bits(docs: DocBits) -> Self {
        Self { next: docs.first_from(0), source: Source::Bits(docs) }
    }

    fn cost(&self) -> u64 {
        match &self.source {
            Source::Blocks { blocks, .. } => blocks.doc_freq().into(),
            Source::Scorer { scorer, .. } => scorer.cost(),
            Source::Bits(docs) => docs.count(),
            Source::Nested(all) => all.cost(),
        }
    }

    fn is_scored(&self) -> bool {
        matches!(
            self.source,
            Source::Blocks { purpose: Purpose::Score(..), .. }
                | Source::Scorer { is_scored: true, .. }
                | Source::Nested(_)
        )
    }

    /// Gives those of the candidates that are in the list. Blocks without a candidate are not decoded.
    fn select(&mut self, candidates: &Selection, scores: &mut Scores) -> Selection {
        let mut found = candidates.emptied();
        while let Some(candidate) = candidates.first_from(self.next) {
            self.next = match &mut self.source {
                Source::Blocks { blocks, purpose } => read_block(blocks, purpose, candidate, &mut found, scores),
                Source::Bits(docs) => match docs.first_from(candidate) {
                    next if next > candidate => next,
                    _ => {
                        found.insert(candidate);
                        candidate + 1
                    }
                },
                Source::Nested(all) => {
                    found = all.select(candidates.clone(), scores);
                    all.next().max(candidates.end())
                }
                Source::Scorer { scorer, is_scored } => match scorer.seek_danger(candidate) {
                    SeekDangerResult::SeekLowerBound(bound) => bound,
                    SeekDangerResult::Found => {
                        found.insert(candidate);
                        if *is_scored {
                            scores.add(candidate, scorer.score());
                        }
                        candidate + 1
                    }
                },
            };
        }
        found.keep_only(candidates);
        found
    }
}

/// Reads a list from the article `from`, to the end of its block or of the window. Gives where to go on from.
fn read_block(
    blocks: &mut BlockSegmentPostings,
    purpose: &mut Purpose<'_>,
    from: DocId,
    found: &mut Selection,
    scores: &mut Scores,
) -> DocId {
    let skipped = blocks.seek(from);
    let rest = &blocks.docs()[skipped..];
    let Some(&last) = rest.last() else { return TERMINATED };
    let (docs, beyond) = rest.split_at(rest.partition_point(|&doc| doc < found.end()));
    match purpose {
        Purpose::Select => found.insert_all(docs),
        Purpose::Score(scorer) => {
            found.insert_all(docs);
            scorer.score(docs, &blocks.freqs()[skipped..], scores);
        }
        Purpose::CheckDay(codes, rows) => {
            for (&doc, row) in docs.iter().zip(rows.get_all(docs)) {
                if codes.contains(&rows.day_code(row)) {
                    found.insert(doc);
                }
            }
        }
    }
    beyond.first().copied().unwrap_or(last + 1)
}
