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

/// The side of an exchange that is pulled from.
#[derive(Debug)]
pub struct Responder {
    salt: Salt,
    tuning: Tuning,
    offered: VecDeque<ShortKey>,
}

impl Responder {
    /// For the exchange that the puller opened with this salt.
    pub fn new(salt: Salt, tuning: Tuning) -> Self {
        Self { salt, tuning, offered: VecDeque::new() }
    }

    /// Answers one message's questions, in order.
    pub fn answer(&mut self, holdings: &impl Holdings, asks: &[Ask]) -> Result<Vec<Answer>, Error> {
        if asks.len() > MAX_ASKS {
            return Err(Error::PeerMisbehaved("too many questions at once"));
        }
        if !asks.iter().all(|ask| ask.cell.is_valid()) || !asks.is_sorted_by(|a, b| a.cell < b.cell) {
            return Err(Error::PeerMisbehaved("cells that are impossible or out of order"));
        }
        let mut items_left = MAX_ITEMS;
        let mut answers = Vec::with_capacity(asks.len());
        for ask in asks {
            let reply = self.reply(holdings, ask, &mut items_left)?;
            self.offered.extend(reply.offers().iter().map(|item| item.key));
            answers.push(Answer(reply));
        }
        self.offered.drain(..self.offered.len().saturating_sub(OFFERS_REMEMBERED));
        Ok(answers)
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

    fn reply(&self, holdings: &impl Holdings, ask: &Ask, items_left: &mut u64) -> Result<Reply, Error> {
        let summary = |tally| Summary::of(tally, self.salt);
        if ask.question == Question::Children {
            let indexed = |(child, tally): (Cell, Tally)| Some((child.parent()?.1, summary(tally)));
            return Ok(Reply::Children(holdings.children(ask.cell)?.into_iter().filter_map(indexed).collect()));
        }
        let tally = holdings.tally(ask.cell)?;
        Ok(match &ask.question {
            Question::Probe(base) if let Some(item) = single_item(holdings, ask.cell, tally - *base)? => {
                Reply::Probed(item)
            }
            Question::List if tally.count <= *items_left => {
                *items_left -= tally.count;
                Reply::Listed(holdings.oldest_first(holdings.items(ask.cell)?)?)
            }
            Question::Sift { bitmap, send_yours } if tally.count <= *items_left => {
                *items_left -= tally.count;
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
