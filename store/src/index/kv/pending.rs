//! The rows of a map that have changed since its last flush.
//!
//! Rows lie one after another in a buffer, and are found by a hash table. They are sorted only when a scan or a flush
//! asks for that, and then many at a time. That takes half the memory of a tree.

use std::{hash::BuildHasher, ops::Range, slice, sync::OnceLock};

use byteview::ByteView;
use foldhash::fast::RandomState;
use hashbrown::{HashTable, hash_table::Entry};
use parking_lot::Mutex;

use super::{
    block::{Row, Value},
    layout::kind_of,
    pending_order::{Keys, Piles, Place},
};

/// What a row takes in memory beyond its key and value: its slot, its place in the order, and its part of the hash table.
const ROW_OVERHEAD_BYTES: usize = 48;
/// Rows that take less memory than this are not worth tidying.
const MIN_TIDIED_BYTES: usize = 4 << 10;

/// The changed rows, by their kind.
#[derive(Default)]
pub(super) struct Pending {
    /// This is indexed by kind.
    kinds: Vec<Option<Box<Rows>>>,
    hasher: RandomState,
}

/// What a row is set to.
pub(super) enum NewValue<'a> {
    Deleted,
    Own(&'a [u8]),
    /// These bytes are not copied, since other maps have them too.
    Shared(ByteView),
}

/// The rows of one kind.
#[derive(Default)]
struct Rows {
    /// The keys and values.
    bytes: Vec<u8>,
    shared_values: Vec<ByteView>,
    /// There is one slot for each key, in order of arrival.
    slots: Vec<Slot>,
    slots_by_hash: HashTable<u32>,
    /// This is unset while some slots have not been sorted in.
    order: OnceLock<Piles>,
    /// The order of the slots that were sorted earlier. It is kept here while `order` is unset.
    outdated_order: Mutex<Piles>,
    /// The memory that the rows took when they were last tidied.
    tidied_bytes: usize,
}

struct Slot {
    key: Span,
    value: SlotValue,
}

#[derive(Clone, Copy)]
enum SlotValue {
    Deleted,
    Own(Span),
    /// A position in [`Rows::shared_values`].
    Shared(u32),
}

/// A part of [`Rows::bytes`].
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

fn as_u32(position: usize) -> u32 {
    position.try_into().expect("pending rows take far less than 4 GiB")
}

impl Span {
    fn append(part: &[u8], bytes: &mut Vec<u8>) -> Self {
        let start = as_u32(bytes.len());
        bytes.extend_from_slice(part);
        Self { start, end: as_u32(bytes.len()) }
    }

    fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Pending {
    fn of_kind(&self, kind: u8) -> Option<&Rows> {
        self.kinds.get(usize::from(kind))?.as_deref()
    }

    /// Gives `None` if the row has not changed.
    pub(super) fn get(&self, key: &[u8]) -> Option<Value<&[u8]>> {
        let rows = self.of_kind(kind_of(key))?;
        let &slot = rows.slots_by_hash.find(self.hasher.hash_one(key), |&slot| rows.key(slot) == key)?;
        Some(rows.value(slot))
    }

    pub(super) fn set(&mut self, key: &[u8], value: NewValue<'_>) {
        let position = usize::from(kind_of(key));
        if self.kinds.len() <= position {
            self.kinds.resize_with(position + 1, || None);
        }
        let rows = self.kinds[position].get_or_insert_default();
        let slot = rows.find_or_add(key, &self.hasher);
        rows.set_value(slot, value);
    }

    /// About how much memory the rows take.
    pub(super) fn bytes(&self) -> usize {
        self.kinds.iter().flatten().map(|rows| rows.memory_bytes()).sum()
    }

    /// Frees the room of one kind's deletions and old values, if its memory has doubled since that was last done.
    /// This is only for a map without runs, in which a deletion has nothing to hide.
    pub(super) fn tidy(&mut self, kind: u8) {
        if let Some(Some(rows)) = self.kinds.get_mut(usize::from(kind))
            && rows.memory_bytes() > MIN_TIDIED_BYTES.max(2 * rows.tidied_bytes)
        {
            **rows = rows.tidied(&self.hasher);
        }
    }

    /// Gives the rows from `first` to `last`, in a few lists that are each in order. Both keys must be of one kind.
    pub(super) fn range(&self, first: &[u8], last: &[u8]) -> Vec<SortedRows<'_>> {
        let Some(rows) = self.of_kind(kind_of(first)) else { return Vec::new() };
        let parts = rows.order().between(first, last, rows);
        parts.into_iter().map(|part| SortedRows { rows, places: part.iter() }).collect()
    }

    /// Gives all rows in order of key.
    pub(super) fn in_order(&self) -> impl Iterator<Item = Row<'_>> {
        let kinds = self.kinds.iter().filter_map(Option::as_deref);
        kinds.flat_map(|rows| rows.order().whole(rows).into_iter().map(|place| rows.row_at(place)))
    }

    /// An empty map with room for about as many rows of each kind as this has, so that it need not grow step by step.
    pub(super) fn empty_like(&self) -> Self {
        let with_slack = |length: usize| length + length / 8;
        let room_like = |rows: &Rows| Rows {
            bytes: Vec::with_capacity(with_slack(rows.bytes.len())),
            slots: Vec::with_capacity(with_slack(rows.slots.len())),
            slots_by_hash: HashTable::with_capacity(with_slack(rows.slots.len())),
            ..Rows::default()
        };
        Self {
            kinds: self.kinds.iter().map(|rows| rows.as_deref().map(room_like).map(Box::new)).collect(),
            ..Self::default()
        }
    }
}

impl Keys for Rows {
    fn key(&self, slot: u32) -> &[u8] {
        &self.bytes[self.slots[slot as usize].key.range()]
    }
}

impl Rows {
    fn memory_bytes(&self) -> usize {
        self.bytes.len() + self.slots.len() * ROW_OVERHEAD_BYTES + size_of_val(&self.shared_values[..])
    }

    fn tidied(&self, hasher: &RandomState) -> Self {
        let mut tidied = Self::default();
        for Slot { key, value } in &self.slots {
            let value = match *value {
                SlotValue::Deleted => continue,
                SlotValue::Own(span) => NewValue::Own(&self.bytes[span.range()]),
                SlotValue::Shared(position) => NewValue::Shared(self.shared_values[position as usize].clone()),
            };
            let slot = tidied.find_or_add(&self.bytes[key.range()], hasher);
            tidied.set_value(slot, value);
        }
        tidied.tidied_bytes = tidied.memory_bytes();
        tidied
    }

    fn row_at(&self, place: Place) -> Row<'_> {
        (self.key(place.row()), self.value(place.row()))
    }

    fn value(&self, slot: u32) -> Value<&[u8]> {
        match self.slots[slot as usize].value {
            SlotValue::Deleted => None,
            SlotValue::Own(span) => Some(&self.bytes[span.range()]),
            SlotValue::Shared(position) => Some(&self.shared_values[position as usize]),
        }
    }

    fn find_or_add(&mut self, key: &[u8], hasher: &RandomState) -> u32 {
        let Self { bytes, slots, slots_by_hash, .. } = self;
        let key_in = |slot: &u32| &bytes[slots[*slot as usize].key.range()];
        let entry =
            slots_by_hash.entry(hasher.hash_one(key), |slot| key_in(slot) == key, |slot| hasher.hash_one(key_in(slot)));
        let slot = match entry {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(vacant) => *vacant.insert(as_u32(slots.len())).get(),
        };
        slots.push(Slot { key: Span::append(key, bytes), value: SlotValue::Deleted });
        if let Some(order) = self.order.take() {
            *self.outdated_order.get_mut() = order;
        }
        slot
    }

    /// A value takes the room of the one before it, if it fits there.
    fn set_value(&mut self, slot: u32, new: NewValue<'_>) {
        let value = &mut self.slots[slot as usize].value;
        *value = match (new, *value) {
            (NewValue::Deleted, _) => SlotValue::Deleted,
            (NewValue::Own(new), SlotValue::Own(old)) if new.len() <= old.range().len() => {
                let span = Span { start: old.start, end: old.start + as_u32(new.len()) };
                self.bytes[span.range()].copy_from_slice(new);
                SlotValue::Own(span)
            }
            (NewValue::Own(new), _) => SlotValue::Own(Span::append(new, &mut self.bytes)),
            (NewValue::Shared(new), SlotValue::Shared(position)) => {
                self.shared_values[position as usize] = new;
                SlotValue::Shared(position)
            }
            (NewValue::Shared(new), _) => {
                self.shared_values.push(new);
                SlotValue::Shared(as_u32(self.shared_values.len() - 1))
            }
        };
    }

    fn order(&self) -> &Piles {
        self.order.get_or_init(|| self.renewed_order())
    }

    fn renewed_order(&self) -> Piles {
        let mut order = std::mem::take(&mut *self.outdated_order.lock());
        order.catch_up(as_u32(self.slots.len()), self);
        order
    }
}

/// Some rows of one kind, in order of key.
pub(super) struct SortedRows<'a> {
    rows: &'a Rows,
    places: slice::Iter<'a, Place>,
}

impl<'a> Iterator for SortedRows<'a> {
    type Item = Row<'a>;

    fn next(&mut self) -> Option<Row<'a>> {
        Some(self.rows.row_at(*self.places.next()?))
    }
}

impl DoubleEndedIterator for SortedRows<'_> {
    fn next_back(&mut self) -> Option<Self::Item> {
        Some(self.rows.row_at(*self.places.next_back()?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tidying_keeps_the_rows_that_exist_and_frees_all_else() {
        let key = |number: u32| [&[7][..], &number.to_be_bytes()].concat();
        let mut pending = Pending::default();
        pending.set(&key(0), NewValue::Shared(ByteView::new(b"shared")));
        for number in 2..10_000 {
            pending.set(&key(number), NewValue::Own(b"own"));
            pending.set(&key(number - 1), NewValue::Deleted);
            pending.tidy(7);
        }
        assert!(pending.bytes() <= MIN_TIDIED_BYTES);
        let existing: Vec<_> = pending.in_order().filter_map(|(key, value)| Some((key.to_vec(), value?))).collect();
        assert_eq!(existing, [(key(0), &b"shared"[..]), (key(9999), b"own")]);
    }
}
