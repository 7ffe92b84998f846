//! The traits through which each side of an exchange reads its own node.

use std::io;

use crate::{
    key::ShortKey,
    pyramid::{Cell, Item, Tally},
};

/// The articles that a node holds within one scope, arranged as a pyramid. They may change between any two calls.
pub trait Holdings {
    /// Returns the count and the sum of the cell's articles.
    fn tally(&self, cell: Cell) -> io::Result<Tally>;
    /// Returns those of the cell's children that are not empty, in order, each with its tally.
    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>>;
    /// Returns the cell's articles, in any order.
    fn items(&self, cell: Cell) -> io::Result<Vec<Item>>;
    /// Returns whether the cell has an article with exactly this key and weight.
    fn has(&self, cell: Cell, item: Item) -> io::Result<bool>;
    /// Sorts items into the order in which they are best fetched. By default, the order stays as it is.
    fn oldest_first(&self, items: Vec<Item>) -> io::Result<Vec<Item>> {
        Ok(items)
    }
    /// Returns the cell's articles in the order in which they are best fetched.
    fn items_oldest_first(&self, cell: Cell) -> io::Result<Vec<Item>> {
        self.oldest_first(self.items(cell)?)
    }
}

/// What a puller's node remembers beyond its holdings, so that it need not ask the responder the same things again.
pub trait Memory {
    /// Returns whether there is no need to fetch the article. That is so if the node holds it in any scope, has removed
    /// it, or has refused it from this responder for good.
    fn knows(&self, key: ShortKey) -> io::Result<bool>;
    /// Returns the tally that the responder had for the cell when it last **settled**: when this node was found to know
    /// every key that the responder had in it.
    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>>;
}
