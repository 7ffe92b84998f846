//! Finds what one node lacks of another's holdings, at a cost in proportion to the difference.
//!
//! A [`Puller`] and a [`Responder`] exchange the messages of this module. Each sees its own node
//! through [`Holdings`], already limited to the scope of the exchange.

mod bitmap;
mod messages;
mod plan;
mod puller;
mod responder;

use std::io;

pub use messages::{Answer, Ask, Salt, Want};
pub use plan::Tuning;
pub use puller::{Puller, Step};
pub use responder::Responder;

use crate::{
    ShortKey,
    pyramid::{Cell, Item, Tally},
};

/// The most questions in one message.
const MAX_ASKS: usize = 4096;
/// The most items that a responder lists or sifts for one message, and about the most that it goes through in one turn.
const MAX_ITEMS: u64 = 131_072;
/// The most articles asked for in one message.
const MAX_WANTS: usize = MAX_ITEMS as usize;
/// How many of its latest offers a responder remembers.
const OFFERS_REMEMBERED: usize = 2 * MAX_ITEMS as usize;
/// The greatest weight of a single missing article that is worked out from two sums.
const MAX_PROBED_WEIGHT: u64 = 3;

/// A node's pyramid within one scope. It may change between any two calls.
pub trait Holdings {
    /// The cell's tally.
    fn tally(&self, cell: Cell) -> io::Result<Tally>;
    /// The cell's children that are not empty, in order.
    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>>;
    /// The cell's articles, in any order.
    fn items(&self, cell: Cell) -> io::Result<Vec<Item>>;
    /// Whether the item, with just that weight, is in the cell.
    fn has(&self, cell: Cell, item: Item) -> io::Result<bool>;
    /// Puts items into the order in which they are best fetched.
    fn oldest_first(&self, items: Vec<Item>) -> io::Result<Vec<Item>> {
        Ok(items)
    }
}

/// What a node remembers, beyond its holdings, that spares it asking a peer again.
pub trait Memory {
    /// Whether the article is held in any scope, removed, or refused from this peer for good.
    fn knows(&self, key: ShortKey) -> io::Result<bool>;
    /// The peer's tally for a cell when every key in it was last found to be known.
    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>>;
}

/// Why an exchange cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The other side broke the protocol.
    #[error("the peer sent {0}")]
    PeerMisbehaved(&'static str),
    /// This side could not read its own holdings.
    #[error(transparent)]
    Local(#[from] io::Error),
}

#[cfg(test)]
mod tests;
