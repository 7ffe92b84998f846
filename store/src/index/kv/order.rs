//! The direction of a scan.

/// Which way a scan goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// The lowest comes first.
    Up,
    /// The highest comes first.
    Down,
}

impl Order {
    /// Takes the one that comes next of some items, which are in ascending order.
    pub(super) fn take_next<T>(self, items: &mut impl DoubleEndedIterator<Item = T>) -> Option<T> {
        if self == Self::Up { items.next() } else { items.next_back() }
    }
}
