use std::collections::VecDeque;

use super::{
    Error, Holdings, MAX_ASKS, MAX_ITEMS, MAX_PROBED_WEIGHT, MAX_WANTS, OFFERS_REMEMBERED, Tuning,
    bitmap::Bitmap,
    messages::{Answer, Ask, Question, Reply, Salt, Summary, Want},
};
use crate::{
    ShortKey,
    pyramid::{Cell, Item, Tally},
};

/// What any question counts for in a turn, as if it went through so many items.
const ITEMS_PER_QUESTION: u64 = 512;

/// The side of an exchange that is pulled from.
#[derive(Debug)]
pub struct Responder {
    salt: Salt,
    tuning: Tuning,
    offered: VecDeque<ShortKey>,
    /// What may still be listed or sifted for the message in hand.
    items_left: u64,
    /// The work of the turn in hand.
    items_seen: u64,
}

impl Responder {
    /// For the exchange that the puller opened with this salt.
    pub fn new(salt: Salt, tuning: Tuning) -> Self {
        Self { salt, tuning, offered: VecDeque::new(), items_left: 0, items_seen: 0 }
    }

    /// Answers one message's questions, in order.
    pub fn answer(&mut self, holdings: &impl Holdings, asks: &[Ask]) -> Result<Vec<Answer>, Error> {
        let mut answers = Vec::new();
        while answers.len() < asks.len() {
            self.answer_more(holdings, asks, &mut answers)?;
        }
        Ok(answers)
    }

    /// The same in turns, between which others can be served. Call it until there are as many answers as questions.
    ///
    /// A turn ends with the question that takes it past 131,072 items, whatever the kind of question.
    pub fn answer_more(
        &mut self,
        holdings: &impl Holdings,
        asks: &[Ask],
        answers: &mut Vec<Answer>,
    ) -> Result<(), Error> {
        if answers.is_empty() {
            check(asks)?;
            self.items_left = MAX_ITEMS;
        }
        self.items_seen = 0;
        while let Some(ask) = asks.get(answers.len()).filter(|_| self.items_seen < MAX_ITEMS) {
            let reply = self.reply(holdings, ask)?;
            self.offered.extend(reply.offers().iter().map(|item| item.key));
            answers.push(Answer(reply));
        }
        self.offered.drain(..self.offered.len().saturating_sub(OFFERS_REMEMBERED));
        Ok(())
    }

    /// The keys that a request for articles names. The caller still decides which of them the peer may have.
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
        let salt = self.salt;
        let summary = |tally| Summary::of(tally, salt);
        self.count_work(ITEMS_PER_QUESTION);
        if ask.question == Question::Children {
            let children = holdings.children(ask.cell)?;
            if ask.cell.has_slices() {
                self.count_work(children.iter().map(|&(_, tally)| tally).sum::<Tally>().count);
            }
            let indexed = |(child, tally): (Cell, Tally)| Some((child.parent()?.1, summary(tally)));
            return Ok(Reply::Children(children.into_iter().filter_map(indexed).collect()));
        }
        let tally = holdings.tally(ask.cell)?;
        if ask.cell.is_slice() {
            self.count_work(tally.count);
        }
        Ok(match &ask.question {
            Question::Probe(base) if let Some(item) = single_item(holdings, ask.cell, tally - *base)? => {
                Reply::Probed(item)
            }
            Question::List if tally.count <= self.items_left => {
                self.items_left -= tally.count;
                self.count_work(tally.count);
                Reply::Listed(holdings.oldest_first(holdings.items(ask.cell)?)?)
            }
            Question::Sift { bitmap, send_yours } if tally.count <= self.items_left => {
                self.items_left -= tally.count;
                self.count_work(tally.count);
                let is_present = bitmap.filter(self.salt)?;
                let items = holdings.items(ask.cell)?;
                let ours = || Bitmap::of(&items, self.tuning.bitmap_bits_per_item, self.salt, !bitmap.round);
                Reply::Sifted {
                    offers: holdings.oldest_first(items.iter().copied().filter(|item| !is_present(item)).collect())?,
                    // From the same items as the offers, whatever has arrived since the tally was read.
                    summary: summary(items.iter().copied().sum()),
                    bitmap: send_yours.then(ours).transpose()?,
                }
            }
            _ => Reply::Summary(summary(tally)),
        })
    }
}

/// No cell may lie within another, so that one message takes the responder through no article twice.
fn check(asks: &[Ask]) -> Result<(), Error> {
    if asks.len() > MAX_ASKS {
        return Err(Error::PeerMisbehaved("too many questions at once"));
    }
    if !asks.iter().all(|ask| ask.cell.is_valid()) || !asks.is_sorted_by(|a, b| a.cell < b.cell) {
        return Err(Error::PeerMisbehaved("cells that are impossible or out of order"));
    }
    // A cell sorts just before those within it.
    if asks.windows(2).any(|pair| pair[0].cell.contains(pair[1].cell)) {
        return Err(Error::PeerMisbehaved("a cell within another"));
    }
    Ok(())
}

/// The one article in the cell, if there is one, that accounts for the whole difference.
fn single_item(holdings: &impl Holdings, cell: Cell, difference: Tally) -> Result<Option<Item>, Error> {
    const { assert!(MAX_PROBED_WEIGHT == 3) };
    const ONE_THIRD: u128 = u128::MAX / 3 * 2 + 1;
    let sum = difference.sum;
    let quotients = match difference.count {
        1 => vec![sum],
        // Doubling lost the key's top bit.
        2 if sum.is_multiple_of(2) => vec![sum >> 1, sum >> 1 | 1 << 127],
        3 => vec![sum.wrapping_mul(ONE_THIRD)],
        _ => Vec::new(),
    };
    for key in quotients {
        let item = Item { key: ShortKey::from_number(key), weight: difference.count as u16 };
        if holdings.has(cell, item)? {
            return Ok(Some(item));
        }
    }
    Ok(None)
}
