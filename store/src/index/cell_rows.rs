//! The values in the pyramid's tables.

use std::ops::AddAssign;

use compeer_protocol::{
    Edition,
    pyramid::{Offset, Sum, Tally},
};
use serde::{Deserialize, Serialize};

use crate::base::position::Seq;

/// A part of the pyramid: a [`Sum`], a [`Tally`] or an [`Offset`].
pub(crate) trait Addend: Copy + Default + PartialEq {
    fn plus(self, other: Self) -> Self;
}

impl Addend for Sum {
    fn plus(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl Addend for Tally {
    fn plus(self, other: Self) -> Self {
        self + other
    }
}

impl Addend for Offset {
    fn plus(self, other: Self) -> Self {
        (Tally::from(self) + other.into()).into()
    }
}

/// A cell's sum or tally, kept apart by the narrowest edition of the articles. An edition without any takes one byte.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct ByEdition<T>([Option<T>; 3]);

impl<T: Addend> ByEdition<T> {
    pub(super) fn add(&mut self, edition: Edition, change: T) {
        let slot = &mut self.0[edition as usize];
        *slot = Some(slot.unwrap_or_default().plus(change)).filter(|total| *total != T::default());
    }

    /// The total of the articles that an edition serves.
    pub(crate) fn within(self, edition: Edition) -> T {
        self.0.into_iter().take(edition as usize + 1).flatten().fold(T::default(), T::plus)
    }
}

impl<T: Addend> AddAssign for ByEdition<T> {
    fn add_assign(&mut self, other: Self) {
        for (edition, change) in Edition::ALL.into_iter().zip(other.0) {
            self.add(edition, change.unwrap_or_default());
        }
    }
}

impl ByEdition<Sum> {
    pub(crate) fn tallies(self) -> ByEdition<Tally> {
        ByEdition(self.0.map(|sum| sum.map(Sum::tally)))
    }
}

/// What a tally adds up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Counted {
    /// Each article counts by its key.
    Articles,
    /// Each copy of an article counts, by a key that also depends on its text.
    Copies,
}

/// A cell of the pyramid.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct CellRow<T> {
    pub(crate) articles: ByEdition<T>,
    /// This turns the tally of the articles into that of their copies.
    pub(crate) copies: ByEdition<Offset>,
}

impl<T: Addend> AddAssign for CellRow<T> {
    fn add_assign(&mut self, other: Self) {
        self.articles += other.articles;
        self.copies += other.copies;
    }
}

impl CellRow<Sum> {
    pub(crate) fn tallies(self) -> CellRow<Tally> {
        CellRow { articles: self.articles.tallies(), copies: self.copies }
    }
}

impl CellRow<Tally> {
    pub(crate) fn within(self, edition: Edition, counted: Counted) -> Tally {
        match counted {
            Counted::Articles => self.articles.within(edition),
            Counted::Copies => self.articles.within(edition) + self.copies.within(edition).into(),
        }
    }
}

/// One group's month or day.
#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "a cell is decoded only for a moment")]
pub(crate) enum GroupCell {
    /// The records with which the cell's articles first arrived.
    Named(Vec<Seq>),
    /// The form for a cell with too many articles to name. The cell keeps this form until it is empty.
    Tallied(CellRow<Tally>),
}

/// What a store holds of one shard. An article counts once for each of its groups in the shard.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct ShardRow {
    pub(crate) tallies: CellRow<Tally>,
    /// How many articles have their first group in the shard.
    pub(crate) firsts: i64,
    pub(crate) bytes: i64,
}

impl AddAssign for ShardRow {
    fn add_assign(&mut self, other: Self) {
        self.tallies += other.tallies;
        self.firsts += other.firsts;
        self.bytes += other.bytes;
    }
}
