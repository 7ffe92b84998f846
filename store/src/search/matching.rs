//! Finds the articles of a view that meet a query.

use compeer_protocol::Edition;
use tantivy::{DocId, Executor, SegmentReader};

use super::{
    cursor::AllOf,
    plan::Plan,
    query::Query,
    window::{Scores, Selection},
};
use crate::{
    base::error::Result,
    index::search::{
        catalogue::Snapshot,
        columns::{Columns, Match},
        schema::key_start,
    },
    view::scoped::View,
};

/// Each search has this many threads of its own, so that a slow one holds up no other.
const THREADS: usize = 4;

/// The index as it is at one moment, seen through a view.
pub(super) struct Matcher<'a> {
    view: &'a View,
    pub(super) snapshot: Snapshot,
    /// Whether the view is limited to some groups or dates. It is then asked about every match.
    is_partial: bool,
    shows_outlines: bool,
    /// Whether the store has outlines that the view does not show.
    hides_outlines: bool,
    /// For each value of a key's first two bytes, whether the key of some stale article starts so.
    may_be_stale: Vec<bool>,
}

#[derive(Clone, Copy)]
pub(super) struct Segment<'a> {
    pub(super) reader: &'a SegmentReader,
    pub(super) columns: &'a Columns,
}

impl<'a> Matcher<'a> {
    pub(super) fn of(view: &'a View) -> Result<Self> {
        let snapshot = view.store.catalogue()?.snapshot(&view.store)?;
        let scope = view.scope();
        let is_partial = !scope.groups.is_empty() || scope.since.is_some() || scope.until.is_some();
        let mut may_be_stale = vec![false; 1 << u16::BITS];
        for &key_high in snapshot.stale.keys() {
            may_be_stale[usize::from(key_start(key_high))] = true;
        }
        let shows_outlines = view.elsewhere().is_some();
        let hides_outlines = !shows_outlines && view.store.outline_count() > 0;
        Ok(Self { view, snapshot, is_partial, shows_outlines, hides_outlines, may_be_stale })
    }

    pub(super) fn segments(&self) -> impl Iterator<Item = Segment<'_>> {
        let readers = self.snapshot.searcher.segment_readers();
        readers.iter().zip(&*self.snapshot.columns).map(|(reader, columns)| Segment { reader, columns })
    }

    /// Does `work` on several segments at once.
    pub(super) fn map_segments<'s, T: Send>(
        &'s self,
        work: impl Fn(Segment<'s>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let threads = Executor::multi_thread(THREADS, "search-")?;
        threads.map(|segment| Ok(work(segment)), self.segments())?.into_iter().collect()
    }

    pub(super) fn plan(&self, query: &Query, is_scored: bool) -> Result<Plan> {
        Plan::of(query, is_scored, self.view, &self.snapshot.searcher)
    }

    /// Visits the articles of one segment that match the plan and are in view, a window at a time, in rising order.
    /// `visit` may raise [`Scores::needed`], to spare the scoring of later articles.
    pub(super) fn each_window(
        &self,
        plan: &Plan,
        segment: Segment<'_>,
        mut visit: impl FnMut(&[DocId], &mut Scores),
    ) -> Result<()> {
        let mut conditions = AllOf::open(plan, segment.reader, segment.columns)?;
        let segment_docs = segment.reader.max_doc();
        let mut scores = Scores::new();
        let mut docs = Vec::new();
        let mut searched = 0;
        loop {
            let next = conditions.next().max(searched);
            if next >= segment_docs {
                return Ok(());
            }
            let window = Selection::whole_window(next, segment_docs);
            searched = window.end();
            scores.clear();
            let matches = conditions.select(window, &mut scores);
            if !matches.is_empty() {
                matches.list(&mut docs);
                self.keep_in_view(segment, &mut docs)?;
                visit(&docs, &mut scores);
            }
        }
    }

    /// Removes the articles that are not in view from a list.
    pub(super) fn keep_in_view(&self, Segment { reader, columns }: Segment<'_>, docs: &mut Vec<DocId>) -> Result<()> {
        if let Some(alive) = reader.alive_bitset() {
            docs.retain(|&doc| alive.is_alive(doc));
        }
        let edition = self.view.scope().edition;
        let stale = &self.snapshot.stale;
        if edition == Edition::Raw && stale.is_empty() && !self.is_partial && !self.hides_outlines {
            return Ok(());
        }
        let mut kept = 0;
        for position in 0..docs.len() {
            let found = Match { columns, doc: docs[position] };
            let row = columns.rows.get(found.doc);
            let is_stale = self.may_be_stale[usize::from(row.key_start)] && stale.contains_key(&found.key_high());
            let is_in_view = if self.is_partial || is_stale {
                self.view_has(found)?
            } else {
                row.is_in(edition, self.shows_outlines)
            };
            // Editions are mixed at random, so a branch here would often be mispredicted.
            docs[kept] = found.doc;
            kept += usize::from(is_in_view);
        }
        docs.truncate(kept);
        Ok(())
    }

    #[cold]
    fn view_has(&self, found: Match<'_>) -> Result<bool> {
        Ok(self.view.find(found.key())?.is_some())
    }
}
