//! The rows of a map that have changed since its last flush.

use std::collections::BTreeMap;

use byteview::ByteView;
use either::Either;

use super::{
    block::Value,
    layout::{Layouts, kind_of},
};

pub(super) type PendingRow<'a> = (&'a ByteView, &'a Value<ByteView>);

/// The changed rows, by their kind.
pub(super) struct Pending {
    layouts: Layouts,
    kinds: BTreeMap<u8, Rows>,
}

enum Rows {
    Hashed(foldhash::HashMap<ByteView, Value<ByteView>>),
    Sorted(BTreeMap<SortedKey, Value<ByteView>>),
}

/// A key that sorts as its bytes do among the keys of its kind. Most comparisons are settled by `start` alone.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortedKey {
    /// The 16 bytes that follow the kind, with zeros for those that the key lacks.
    start: (u64, u64),
    bytes: ByteView,
}

impl SortedKey {
    fn new(bytes: ByteView) -> Self {
        Self { start: start_of(&bytes), bytes }
    }
}

fn start_of(key: &[u8]) -> (u64, u64) {
    let after_kind = key.get(1..).unwrap_or_default();
    let length = after_kind.len().min(16);
    let mut padded = [0; 16];
    padded[..length].copy_from_slice(&after_kind[..length]);
    let start = u128::from_be_bytes(padded);
    ((start >> 64) as u64, start as u64)
}

impl Pending {
    pub(super) fn new(layouts: Layouts) -> Self {
        Self { layouts, kinds: BTreeMap::new() }
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&Value<ByteView>> {
        match self.kinds.get(&kind_of(key))? {
            Rows::Hashed(rows) => rows.get(key),
            Rows::Sorted(rows) => rows.get(&SortedKey::new(key.into())),
        }
    }

    /// Gives whether the row is new.
    pub(super) fn insert(&mut self, key: ByteView, value: Value<ByteView>) -> bool {
        let kind = kind_of(&key);
        let is_hashed = self.layouts.of(kind).is_hashed;
        let empty = || if is_hashed { Rows::Hashed(Default::default()) } else { Rows::Sorted(BTreeMap::new()) };
        let old = match self.kinds.entry(kind).or_insert_with(empty) {
            Rows::Hashed(rows) => rows.insert(key, value),
            Rows::Sorted(rows) => rows.insert(SortedKey::new(key), value),
        };
        old.is_none()
    }

    pub(super) fn remove(&mut self, key: &[u8]) {
        match self.kinds.get_mut(&kind_of(key)) {
            Some(Rows::Hashed(rows)) => rows.remove(key),
            Some(Rows::Sorted(rows)) => rows.remove(&SortedKey::new(key.into())),
            None => None,
        };
    }

    /// Gives the rows from `first` to `last` in order of key. Both keys must be of one kind.
    pub(super) fn range<'a>(
        &'a self,
        first: &[u8],
        last: &[u8],
    ) -> impl DoubleEndedIterator<Item = PendingRow<'a>> + use<'a> {
        match self.kinds.get(&kind_of(first)) {
            Some(Rows::Sorted(rows)) => {
                let keys = SortedKey::new(first.into())..=SortedKey::new(last.into());
                Either::Left(rows.range(keys).map(|(key, value)| (&key.bytes, value)))
            }
            Some(Rows::Hashed(rows)) => {
                Either::Right(sorted(rows.iter().filter(|(key, _)| (first..=last).contains(&&key[..]))).into_iter())
            }
            None => Either::Right(Vec::new().into_iter()),
        }
    }

    /// Gives all rows in order of key.
    pub(super) fn in_order(&self) -> impl Iterator<Item = PendingRow<'_>> {
        self.kinds.values().flat_map(|rows| match rows {
            Rows::Hashed(rows) => Either::Left(sorted(rows.iter()).into_iter()),
            Rows::Sorted(rows) => Either::Right(rows.iter().map(|(key, value)| (&key.bytes, value))),
        })
    }

    /// Takes all rows out.
    pub(super) fn take(&mut self) -> Self {
        Self { layouts: self.layouts.clone(), kinds: std::mem::take(&mut self.kinds) }
    }
}

fn sorted<'a>(rows: impl Iterator<Item = PendingRow<'a>>) -> Vec<PendingRow<'a>> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_cached_key(|&(key, _)| (start_of(key), key));
    rows
}
