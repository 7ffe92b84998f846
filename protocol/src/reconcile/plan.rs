//! Which question is the cheapest to ask about a cell that differs.

use super::MAX_PROBED_WEIGHT;
use crate::pyramid::{Cell, Period, Tally};

/// Thresholds that change what an exchange costs, never its result.
#[derive(Debug, Clone, Copy)]
pub struct Tuning {
    /// Ten bits hide about 1% of what is missing.
    pub bitmap_bits_per_item: usize,
    /// Up to here a bitmap costs no more than the summaries of a cell's children.
    pub small_cell: u64,
    /// No larger cell is listed or sifted whole.
    pub largest_cell: u64,
    /// How many offers may be awaited or waiting to be fetched.
    pub window: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self { bitmap_bits_per_item: 10, small_cell: 160, largest_cell: 16_384, window: 65_536 }
    }
}

/// Bitmaps tried on one cell before its keys are listed.
const MAX_SIFTS: u8 = 4;
/// From one difference in this many items, a bitmap costs less than descending to each.
const DENSE_ONE_IN: u64 = 64;
/// From here, a month's bitmap would hide several articles and be sent again, and whole days are likely to be missing.
const MAX_MONTH_DIFFERENCE: u64 = 400;
const OFFER_BITS: u64 = 17 * 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Plan {
    Summary,
    Children,
    Probe(Tally),
    Sift,
    List,
}

/// What is known of a cell that differs.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Evidence {
    /// Of items known here that the peer is supposed to hold.
    pub(super) ours: Tally,
    pub(super) settled: Option<Tally>,
    pub(super) their_count: u64,
    pub(super) probed: bool,
    pub(super) sifts: u8,
}

impl Tuning {
    pub(super) fn plan(&self, cell: Cell, evidence: &Evidence) -> Plan {
        let (ours, theirs) = (evidence.ours.count, evidence.their_count);
        let one_short = |base: &Tally| (1..=MAX_PROBED_WEIGHT).contains(&theirs.wrapping_sub(base.count));
        let base = evidence.settled.into_iter().chain([evidence.ours]).find(one_short);
        let larger = ours.max(theirs);
        let (level, difference) = (cell.period().level(), ours.abs_diff(theirs));
        let is_worth_a_bitmap = level == Period::DAY_LEVEL || level == 2 && difference < MAX_MONTH_DIFFERENCE;
        let is_dense = is_worth_a_bitmap && difference >= larger / DENSE_ONE_IN;
        if let Some(base) = base.filter(|base| base.count > 0 && !evidence.probed && evidence.sifts == 0) {
            Plan::Probe(base)
        } else if theirs > self.largest_cell {
            Plan::Children
        } else if ours == 0
            || theirs * OFFER_BITS <= ours * self.bitmap_bits_per_item as u64
            || evidence.sifts >= MAX_SIFTS
        {
            Plan::List
        } else if evidence.sifts > 0 || larger <= self.small_cell || is_dense && larger <= self.largest_cell {
            Plan::Sift
        } else {
            Plan::Children
        }
    }
}
