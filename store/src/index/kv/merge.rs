//! Makes one ordered sequence of the rows of several sources. Of the rows with one key, the newest counts.

use std::cmp::Ordering;

use super::block::Row;
use crate::base::error::Result;

/// Which way a scan goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// The lowest comes first.
    Up,
    /// The highest comes first.
    Down,
}

/// Gives its rows one at a time, in the order of the scan, and then `None`.
pub(super) type Source<'a> = Box<dyn FnMut() -> Result<Option<Row>> + 'a>;

pub(super) struct Merged<'a> {
    order: Order,
    /// The sources that have not been read from yet, newest first.
    unstarted: Vec<Source<'a>>,
    /// Each source that has rows left, with its next row, newest first.
    heads: Vec<(Row, Source<'a>)>,
}

impl<'a> Merged<'a> {
    pub(super) fn new(newest_first: Vec<Source<'a>>, order: Order) -> Self {
        Self { order, unstarted: newest_first, heads: Vec::new() }
    }

    pub(super) fn next_row(&mut self) -> Result<Option<Row>> {
        for mut source in self.unstarted.drain(..) {
            if let Some(row) = source()? {
                self.heads.push((row, source));
            }
        }
        if self.heads.is_empty() {
            return Ok(None);
        }
        let mut winner = 0;
        let mut is_shared = false;
        for place in 1..self.heads.len() {
            let ordering = self.heads[place].0.key.cmp(&self.heads[winner].0.key);
            match if self.order == Order::Up { ordering } else { ordering.reverse() } {
                Ordering::Less => {
                    winner = place;
                    is_shared = false;
                }
                Ordering::Equal => is_shared = true,
                Ordering::Greater => {}
            }
        }
        if is_shared {
            // Going backwards keeps the places right when a source that has ended is removed.
            for older in (winner + 1..self.heads.len()).rev() {
                if self.heads[older].0.key == self.heads[winner].0.key {
                    self.take_head(older)?;
                }
            }
        }
        self.take_head(winner).map(Some)
    }

    fn take_head(&mut self, place: usize) -> Result<Row> {
        let (head, source) = &mut self.heads[place];
        Ok(match source()? {
            Some(next) => std::mem::replace(head, next),
            None => self.heads.remove(place).0,
        })
    }
}
