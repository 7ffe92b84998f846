//! Makes one ordered sequence of the rows of several sources. Of the rows with one key, the newest counts.
//!
//! No row is copied on the way: each is lent from its source until the next is asked for.

use super::{
    block::{Row, Value},
    order::Order,
    pending::SortedRows,
    run::{RunScan, WholeBlock},
};
use crate::base::error::Result;

/// A source of rows, which stands at one row at a time. It starts before its first.
pub(super) enum Source<'a> {
    Pending { rows: SortedRows<'a>, row: Row<'a> },
    Run(RunScan),
}

impl<'a> Source<'a> {
    pub(super) fn pending(rows: SortedRows<'a>) -> Self {
        Self::Pending { rows, row: Default::default() }
    }

    /// Gives whether there is another row.
    fn advance(&mut self, order: Order) -> Result<bool> {
        match self {
            Self::Pending { rows, row } => {
                let Some(next) = order.take_next(rows) else { return Ok(false) };
                *row = next;
                Ok(true)
            }
            Self::Run(scan) => scan.advance(),
        }
    }

    fn key(&self) -> &[u8] {
        match self {
            Self::Pending { row: (key, _), .. } => key,
            Self::Run(scan) => scan.key(),
        }
    }

    fn value(&self) -> Value<&[u8]> {
        match self {
            Self::Pending { row: (_, value), .. } => *value,
            Self::Run(scan) => scan.value(),
        }
    }
}

pub(crate) struct Merged<'a> {
    order: Order,
    /// Newest first.
    sources: Vec<Source<'a>>,
    /// The positions of the sources that have rows left, in the order in which those rows come. The present row's is first.
    queue: Vec<usize>,
    has_started: bool,
}

impl<'a> Merged<'a> {
    pub(super) fn new(newest_first: Vec<Source<'a>>, order: Order) -> Self {
        Self { order, queue: Vec::with_capacity(newest_first.len()), sources: newest_first, has_started: false }
    }

    /// Gives the next key with its value, and passes over deletions. It ends after an error.
    pub(crate) fn next_existing(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        self.advance()?;
        while let Some((_, None)) = self.row() {
            self.advance()?;
        }
        Ok(self.row().and_then(|(key, value)| Some((key, value?))))
    }

    /// Gives the next row, which may be a deletion. It ends after an error.
    pub(super) fn next_row(&mut self) -> Result<Option<Row<'_>>> {
        self.advance()?;
        Ok(self.row())
    }

    /// The block that starts with the present row, if no other source has a key within it.
    pub(super) fn whole_block(&self) -> Option<WholeBlock<'_>> {
        let Source::Run(scan) = &self.sources[*self.queue.first()?] else { return None };
        let block = scan.whole_block()?;
        self.queue.get(1).is_none_or(|&next| block.last_key < self.sources[next].key()).then_some(block)
    }

    /// Passes over the other rows of the [`whole_block`](Self::whole_block).
    pub(super) fn skip_rest_of_block(&mut self) {
        if let Source::Run(scan) = &mut self.sources[self.queue[0]] {
            scan.skip_rest_of_block();
        }
    }

    pub(super) fn row(&self) -> Option<Row<'_>> {
        let source = &self.sources[*self.queue.first()?];
        Some((source.key(), source.value()))
    }

    fn advance(&mut self) -> Result<()> {
        let result = if self.has_started { self.leave_row() } else { self.start() };
        if result.is_err() {
            self.queue.clear();
        }
        result
    }

    fn start(&mut self) -> Result<()> {
        self.has_started = true;
        for source in 0..self.sources.len() {
            self.queue.insert(0, source);
            self.advance_source(0)?;
        }
        Ok(())
    }

    /// Moves past the present row, and past the older rows with its key.
    fn leave_row(&mut self) -> Result<()> {
        while let [present, next, ..] = self.queue[..]
            && self.sources[present].key() == self.sources[next].key()
        {
            self.advance_source(1)?;
        }
        if self.queue.is_empty() { Ok(()) } else { self.advance_source(0) }
    }

    /// Advances the source at a place in the queue, and moves it back to where its new row belongs.
    fn advance_source(&mut self, mut place: usize) -> Result<()> {
        let has_row = self.sources[self.queue[place]].advance(self.order)?;
        if !has_row {
            self.queue.remove(place);
            return Ok(());
        }
        while let [source, next, ..] = self.queue[place..]
            && self.comes_before(next, source)
        {
            self.queue.swap(place, place + 1);
            place += 1;
        }
        Ok(())
    }

    fn comes_before(&self, one: usize, other: usize) -> bool {
        let by_key = self.sources[one].key().cmp(self.sources[other].key());
        let in_scan = if self.order == Order::Up { by_key } else { by_key.reverse() };
        in_scan.then(one.cmp(&other)).is_lt()
    }
}
