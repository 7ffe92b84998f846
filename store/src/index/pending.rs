//! The rows of a table that have changed since it was last written.

use std::{collections::BTreeMap, ops::Bound};

use either::Either;
use fjall::Slice;

/// A key with its value. A value of `None` deletes the row.
pub(super) type Row<'a> = (&'a Slice, &'a Option<Slice>);

/// The changed rows, in a hash map or a sorted map by their kind. A row's kind is the first byte of its key.
pub(super) struct Pending {
    /// The kinds that are looked up all the time and seldom scanned. A scan must sort them first.
    hashed_kinds: &'static [u8],
    hashed: foldhash::HashMap<Slice, Option<Slice>>,
    sorted: BTreeMap<Slice, Option<Slice>>,
}

impl Pending {
    pub(super) fn new(hashed_kinds: &'static [u8]) -> Self {
        Self { hashed_kinds, hashed: Default::default(), sorted: BTreeMap::new() }
    }

    fn is_hashed(&self, key: &[u8]) -> bool {
        self.hashed_kinds.iter().any(|kind| key.first() == Some(kind))
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&Option<Slice>> {
        if self.is_hashed(key) { self.hashed.get(key) } else { self.sorted.get(key) }
    }

    /// Gives whether the row is new.
    pub(super) fn insert(&mut self, key: Slice, value: Option<Slice>) -> bool {
        let old = if self.is_hashed(&key) { self.hashed.insert(key, value) } else { self.sorted.insert(key, value) };
        old.is_none()
    }

    pub(super) fn remove(&mut self, key: &[u8]) {
        if self.is_hashed(key) {
            self.hashed.remove(key);
        } else {
            self.sorted.remove(key);
        }
    }

    /// Gives the rows from `first` to `last` in order of key. Both keys must be of one kind.
    pub(super) fn range<'a>(&'a self, first: &[u8], last: &[u8]) -> impl DoubleEndedIterator<Item = Row<'a>> + use<'a> {
        if !self.is_hashed(first) {
            return Either::Left(self.sorted.range::<[u8], _>((Bound::Included(first), Bound::Included(last))));
        }
        let mut rows: Vec<_> = self.hashed.iter().filter(|(key, _)| (first..=last).contains(&&key[..])).collect();
        rows.sort_unstable_by_key(|&(key, _)| key);
        Either::Right(rows.into_iter())
    }

    /// Gives all rows in order of key.
    pub(super) fn all(&self) -> Vec<Row<'_>> {
        let mut rows: Vec<_> = self.hashed.iter().collect();
        rows.sort_unstable_by_key(|&(key, _)| key);
        // This sort finds the two runs, and merges them.
        rows.extend(&self.sorted);
        rows.sort_by_key(|&(key, _)| key);
        rows
    }

    pub(super) fn clear(&mut self) {
        *self = Self::new(self.hashed_kinds);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(crate::tests::seeded(200))]
        #[test]
        fn it_reads_as_one_sorted_map(changes in vec((vec(0..3u8, 1..4), any::<bool>()), 0..60), kind in 0..3u8) {
            let mut pending = Pending::new(&[1]);
            let mut model = BTreeMap::new();
            for (key, is_kept) in changes {
                if is_kept {
                    let value = Some(Slice::from(model.len().to_be_bytes()));
                    let is_new = model.insert(Slice::from(&key[..]), value.clone()).is_none();
                    prop_assert_eq!(pending.insert(key[..].into(), value), is_new);
                } else {
                    pending.remove(&key);
                    model.remove(&key[..]);
                }
                prop_assert_eq!(pending.get(&key), model.get(&key[..]));
            }
            prop_assert_eq!(pending.all(), Vec::from_iter(&model));
            prop_assert!(pending.range(&[kind, 1], &[kind, 2]).eq(model.range(Slice::from([kind, 1])..=[kind, 2].into())));
        }
    }
}
