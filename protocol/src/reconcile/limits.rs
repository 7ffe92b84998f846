//! The limits that both sides of an exchange must agree on.

/// The most questions that one message may have.
pub(super) const MAX_ASKS: usize = 4096;
/// The most items that a responder lists or sifts for one message. It is also about the most that the responder goes
/// through in one turn.
pub(super) const MAX_ITEMS: u64 = 131_072;
/// The most articles that one message may ask for.
pub(super) const MAX_WANTS: usize = MAX_ITEMS as usize;
/// How many of its latest offers a responder remembers, so that the puller can name them by number.
pub(super) const OFFERS_REMEMBERED: usize = 2 * MAX_ITEMS as usize;
/// The greatest weight that a single missing article may have, if its key is to be worked out from two sums.
pub(super) const MAX_PROBED_WEIGHT: u64 = 3;
