//! Chooses the cheapest question to ask about a cell in which the two sides differ.

use super::limits::{MAX_ITEMS, MAX_PROBED_WEIGHT};
use crate::pyramid::{Cell, Period, Tally};

/// Thresholds that change what an exchange costs, never its result.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// The size of a bitmap, in bits for each item. A bitmap with ten hides about 1% of the missing articles.
    pub bitmap_bits_per_item: usize,
    /// A cell with up to this many items is sifted with a bitmap, which then costs no more than the summaries of the
    /// cell's children.
    pub small_cell: u64,
    /// A cell with more items than this is never listed or sifted whole. Its children are compared instead.
    pub largest_cell: u64,
    /// The most offers that the puller has outstanding, counting those that it expects and those that it has not yet
    /// fetched.
    pub window: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        // The line is idle for a round trip after each window, so a window is as large as a responder allows.
        Self { bitmap_bits_per_item: 10, small_cell: 160, largest_cell: 16_384, window: MAX_ITEMS }
    }
}

/// How many bitmaps are tried on one cell before the puller asks for a list of its keys.
const MAX_SIFTS: u8 = 4;
/// If at least one in this many of a cell's items differs, a bitmap costs less than descending to each difference.
const DENSE_ONE_IN: u64 = 64;
/// A month that differs by this many items is not sifted. Its bitmap would hide several articles and have to be sent
/// again, and whole days are likely to be missing.
const MAX_MONTH_DIFFERENCE: u64 = 400;
/// The size of one offer on the wire: a short key, and a byte for its weight.
const OFFER_BITS: u64 = 17 * 8;

/// The kind of question that the puller will ask next about a cell.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Plan {
    Summary,
    Children,
    Probe(Tally),
    Sift,
    List,
}

/// What the puller knows about a cell in which the two sides differ.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Evidence {
    /// The tally of the items that the puller knows of, and supposes the responder to hold.
    pub(super) ours: Tally,
    /// The responder's tally when the cell last settled, if it ever has.
    pub(super) settled: Option<Tally>,
    /// The count in the responder's latest summary of the cell.
    pub(super) their_count: u64,
    /// Whether the responder has answered a probe, sift or list with only a summary. The cell is then not probed again.
    pub(super) probed: bool,
    /// How many bitmaps have been tried without finding the whole difference.
    pub(super) sifts: u8,
}

impl Evidence {
    /// Returns a tally that the responder's may exceed by a single article, if a probe for that article is worth trying.
    fn probe_base(&self) -> Option<Tally> {
        if self.probed || self.sifts > 0 {
            return None;
        }
        let is_one_article_short =
            |base: &Tally| (1..=MAX_PROBED_WEIGHT).contains(&self.their_count.wrapping_sub(base.count));
        let base = self.settled.into_iter().chain([self.ours]).find(is_one_article_short)?;
        if base.count > 0 { Some(base) } else { None }
    }
}

impl Tuning {
    pub(super) fn plan(&self, cell: Cell, evidence: &Evidence) -> Plan {
        if let Some(base) = evidence.probe_base() {
            return Plan::Probe(base);
        }
        let ours = evidence.ours.count;
        let theirs = evidence.their_count;
        if theirs > self.largest_cell {
            return Plan::Children;
        }
        if ours == 0 || self.is_list_smaller_than_bitmap(ours, theirs) || evidence.sifts >= MAX_SIFTS {
            return Plan::List;
        }
        let larger = ours.max(theirs);
        let difference = ours.abs_diff(theirs);
        let level = cell.period().level();
        let suits_a_bitmap =
            level == Period::DAY_LEVEL || (level == Period::MONTH_LEVEL && difference < MAX_MONTH_DIFFERENCE);
        let is_dense = suits_a_bitmap && difference >= larger / DENSE_ONE_IN;
        if evidence.sifts > 0 || larger <= self.small_cell || (is_dense && larger <= self.largest_cell) {
            Plan::Sift
        } else {
            Plan::Children
        }
    }

    fn is_list_smaller_than_bitmap(&self, our_count: u64, their_count: u64) -> bool {
        their_count * OFFER_BITS <= our_count * self.bitmap_bits_per_item as u64
    }
}
