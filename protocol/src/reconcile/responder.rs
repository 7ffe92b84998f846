//! The side of an exchange that answers questions about its articles.

use std::collections::VecDeque;

use super::{
    bitmap::Bitmap,
    error::Error,
    holdings::Holdings,
    limits::{MAX_ASKS, MAX_ITEMS, MAX_PROBED_WEIGHT, MAX_WANTS, OFFERS_REMEMBERED},
    messages::{Answer, Ask, Question, Reply, Summary, Want},
    plan::Tuning,
    salt::Salt,
};
use crate::{
    key::ShortKey,
    pyramid::{Cell, Item, Tally},
};

/// The fixed cost of a question. Towards the length of a turn, each question counts as if it went through this many
/// more items.
const ITEMS_PER_QUESTION: u64 = 512;

/// The side of an exchange that answers a [`Puller`](super::Puller)'s questions.
#[derive(Debug)]
pub struct Responder {
    salt: Salt,
    tuning: Tuning,
    /// The keys of the latest offers, oldest first.
    offered: VecDeque<ShortKey>,
    /// How many more items may be listed or sifted for the current message.
    items_left: u64,
    /// How much work the current turn has done, counted in items.
    items_seen: u64,
}

impl Responder {
    /// Makes the responder for an exchange that the puller opened with this salt.
    pub fn new(salt: Salt, tuning: Tuning) -> Self {
        Self { salt, tuning, offered: VecDeque::new(), items_left: 0, items_seen: 0 }
    }

    /// Answers all the questions of one message, in order.
    pub fn answer(&mut self, holdings: &impl Holdings, asks: &[Ask]) -> Result<Vec<Answer>, Error> {
        let mut answers = Vec::new();
        while answers.len() < asks.len() {
            self.answer_more(holdings, asks, &mut answers)?;
        }
        Ok(answers)
    }

    /// Answers some more of one message's questions, and appends the answers to `answers`. Call it until there are as
    /// many answers as questions.
    ///
    /// Each call is one **turn**, and the caller can serve others between turns. A turn ends with the question that
    /// takes it past 131,072 items, whatever the kind of question.
    pub fn answer_more(
        &mut self,
        holdings: &impl Holdings,
        asks: &[Ask],
        answers: &mut Vec<Answer>,
    ) -> Result<(), Error> {
        if answers.is_empty() {
            check_asks(asks)?;
            self.items_left = MAX_ITEMS;
        }
        self.items_seen = 0;
        while self.items_seen < MAX_ITEMS
            && let Some(ask) = asks.get(answers.len())
        {
            let reply = self.reply(holdings, ask)?;
            self.offered.extend(reply.offers().iter().map(|item| item.key));
            answers.push(Answer(reply));
        }
        self.offered.drain(..self.offered.len().saturating_sub(OFFERS_REMEMBERED));
        Ok(())
    }

    /// Returns the keys of the articles that a request names. The caller still decides which of them the puller may
    /// have.
    pub fn resolve(&self, wants: &[Want]) -> Result<Vec<ShortKey>, Error> {
        if wants.len() > MAX_WANTS {
            return Err(Error::PeerMisbehaved("a request for too many articles at once"));
        }
        let key = |want: &Want| match *want {
            Want::Key(key) => Some(key),
            Want::Offer(later) => self.offered.iter().nth_back(later as usize).copied(),
        };
        wants.iter().map(key).collect::<Option<_>>().ok_or(Error::PeerMisbehaved("a request for an offer never made"))
    }

    fn count_work(&mut self, items: u64) {
        self.items_seen = self.items_seen.saturating_add(items);
    }

    fn reply(&mut self, holdings: &impl Holdings, ask: &Ask) -> Result<Reply, Error> {
        let cell = ask.cell;
        self.count_work(ITEMS_PER_QUESTION);
        if ask.question == Question::Children {
            return self.summarise_children(holdings, cell);
        }
        let tally = holdings.tally(cell)?;
        if cell.is_slice() {
            self.count_work(tally.count);
        }
        let may_go_through_items = tally.count <= self.items_left;
        match &ask.question {
            Question::Probe(base) => {
                if let Some(item) = single_item(holdings, cell, tally - *base)? {
                    return Ok(Reply::Probed(item));
                }
            }
            Question::List if may_go_through_items => {
                self.items_left -= tally.count;
                self.count_work(tally.count);
                return Ok(Reply::Listed(holdings.items_oldest_first(cell)?));
            }
            Question::Sift { bitmap, send_yours } if may_go_through_items => {
                self.items_left -= tally.count;
                self.count_work(tally.count);
                return self.sift(holdings, cell, bitmap, *send_yours);
            }
            _ => {}
        }
        Ok(Reply::Summary(Summary::of(tally, self.salt)))
    }

    fn summarise_children(&mut self, holdings: &impl Holdings, cell: Cell) -> Result<Reply, Error> {
        let children = holdings.children(cell)?;
        if cell.has_slices() {
            self.count_work(children.iter().map(|&(_, tally)| tally).sum::<Tally>().count);
        }
        let mut summaries = Vec::with_capacity(children.len());
        for (child, tally) in children {
            if let Some((_, index)) = child.parent() {
                summaries.push((index, Summary::of(tally, self.salt)));
            }
        }
        Ok(Reply::Children(summaries))
    }

    /// Offers those of a cell's items that are not in the puller's bitmap.
    fn sift(&self, holdings: &impl Holdings, cell: Cell, theirs: &Bitmap, send_ours: bool) -> Result<Reply, Error> {
        let puller_has = theirs.filter(self.salt)?;
        let items = holdings.items(cell)?;
        let offers = holdings.oldest_first(items.iter().copied().filter(|item| !puller_has(item)).collect())?;
        // The summary must be of the same items as the offers. Articles may have arrived since the cell's tally was read.
        let summary = Summary::of(items.iter().copied().sum(), self.salt);
        let bitmap = if send_ours {
            Some(Bitmap::of(&items, self.tuning.bitmap_bits_per_item, self.salt, !theirs.round)?)
        } else {
            None
        };
        Ok(Reply::Sifted { offers, summary, bitmap })
    }
}

/// Checks the questions of one message. No cell may lie within another, so that one message cannot take the responder
/// through the same article twice.
fn check_asks(asks: &[Ask]) -> Result<(), Error> {
    if asks.len() > MAX_ASKS {
        return Err(Error::PeerMisbehaved("too many questions at once"));
    }
    if !asks.iter().all(|ask| ask.cell.is_valid()) || !asks.is_sorted_by(|a, b| a.cell < b.cell) {
        return Err(Error::PeerMisbehaved("cells that are impossible or out of order"));
    }
    // A cell sorts just before the cells within it, so it is enough to compare neighbours.
    if asks.windows(2).any(|pair| pair[0].cell.contains(pair[1].cell)) {
        return Err(Error::PeerMisbehaved("a cell within another"));
    }
    Ok(())
}

/// Returns the one article in the cell that accounts for the whole difference between two tallies, if there is one.
///
/// For such an article the difference's count is its weight, and the sum is its key times that weight modulo 2^128. So
/// the key can be found by division.
fn single_item(holdings: &impl Holdings, cell: Cell, difference: Tally) -> Result<Option<Item>, Error> {
    const { assert!(MAX_PROBED_WEIGHT == 3) };
    /// The inverse of 3 modulo 2^128: multiplying by it divides by 3.
    const ONE_THIRD: u128 = u128::MAX / 3 * 2 + 1;
    let sum = difference.sum;
    let possible_keys = match difference.count {
        1 => vec![sum],
        // Doubling a key loses its top bit, so both values of that bit are tried.
        2 if sum.is_multiple_of(2) => vec![sum >> 1, sum >> 1 | 1 << 127],
        3 => vec![sum.wrapping_mul(ONE_THIRD)],
        _ => Vec::new(),
    };
    for key in possible_keys {
        let item = Item { key: ShortKey::from_number(key), weight: difference.count as u16 };
        if holdings.has(cell, item)? {
            return Ok(Some(item));
        }
    }
    Ok(None)
}
