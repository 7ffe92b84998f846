//! Typed ways to keep rows in curation's [`Derived`] table: as plain values, as series, as cached values, and as lists.

use std::{collections::hash_map::Entry, hash::Hash, marker::PhantomData};

use compeer_store::{Access, Derived, Error, KeyBytes, Result, RowKey};
use serde::{Serialize, de::DeserializeOwned};

use super::rows::{Counted, Step};

/// By default, a table's cached rows are written back and forgotten once there are this many.
const MAX_CACHED_ROWS: usize = 24_000;

fn row_key(kind: u8, key: impl RowKey) -> KeyBytes {
    let mut bytes = KeyBytes::new();
    bytes.push(kind);
    key.write(&mut bytes);
    bytes
}

fn key_in<K: RowKey>(mut bytes: &[u8]) -> Result<K> {
    K::take(&mut bytes).ok_or_else(|| Error::Index("a key of curation is cut short".into()))
}

/// Scans the rows of one kind whose keys start with `prefix`, from `prefix` + `from` on. Gives the rest of each key, with
/// its value.
fn scan_from<Rest: RowKey, V: DeserializeOwned>(
    disk: &Derived,
    prefix: &[u8],
    from: &[u8],
) -> impl Iterator<Item = Result<(Rest, V)>> {
    disk.scan(prefix, from).map(|row| {
        let (rest, value) = row?;
        Ok((key_in(&rest)?, value))
    })
}

fn scan<Rest: RowKey, V: DeserializeOwned>(disk: &Derived, kind: u8, prefix: impl RowKey) -> Result<Vec<(Rest, V)>> {
    scan_from(disk, &row_key(kind, prefix), b"").collect()
}

/// Rows that are seldom needed twice, so that caching them would only add work. A row that does not exist reads as the
/// default value, and a row with that value is deleted.
pub(super) struct Plain<K, V> {
    pub(super) kind: u8,
    types: PhantomData<fn(K) -> V>,
}

impl<K: RowKey, V: Default + PartialEq + Serialize + DeserializeOwned> Plain<K, V> {
    pub(super) const fn new(kind: u8) -> Self {
        Self { kind, types: PhantomData }
    }

    pub(super) fn get(&self, disk: &Derived, key: K) -> Result<V> {
        Ok(disk.get(&row_key(self.kind, key))?.unwrap_or_default())
    }

    pub(super) fn set(&self, disk: &mut Derived, key: K, value: &V) {
        disk.set(&row_key(self.kind, key), Some(value).filter(|value| **value != V::default()));
    }
}

impl<K: RowKey, V: DeserializeOwned> Plain<K, V> {
    /// The rows whose keys start so.
    pub(super) fn starting_with(&self, disk: &Derived, start: impl RowKey) -> Result<Vec<(K, V)>> {
        let prefix = row_key(self.kind, start);
        let start_without_kind = &prefix[1..];
        let mut rows = Vec::new();
        for row in disk.scan(&prefix, b"") {
            let (rest, value) = row?;
            rows.push((key_in(&[start_without_kind, &rest].concat())?, value));
        }
        Ok(rows)
    }
}

impl<K: RowKey> Plain<K, u32> {
    pub(super) fn count(&self, disk: &mut Derived, key: K, step: Step) -> Result<Counted> {
        let mut count = self.get(disk, key)?;
        let counted = step.apply_to(&mut count);
        self.set(disk, key, &count);
        Ok(counted)
    }
}

/// Rows that have a few values each. That is a byte shorter than a `Vec`, since the number of values is not stored.
pub(super) struct Series<K, V> {
    pub(super) kind: u8,
    types: PhantomData<fn(K) -> V>,
}

impl<K: RowKey, V: Serialize + DeserializeOwned> Series<K, V> {
    pub(super) const fn new(kind: u8) -> Self {
        Self { kind, types: PhantomData }
    }

    pub(super) fn get(&self, disk: &Derived, key: K) -> Result<Vec<V>> {
        disk.get_series(&row_key(self.kind, key))
    }

    pub(super) fn set(&self, disk: &mut Derived, key: K, values: &[V]) {
        disk.set_series(&row_key(self.kind, key), values);
    }
}

/// Rows that are looked up and changed again and again. Each is decoded once, changed in memory, and encoded once when
/// it is written back. Default values are treated as in [`Plain`].
pub(super) struct Cached<K, V> {
    stored: Plain<K, V>,
    rows: foldhash::HashMap<K, CachedRow<V>>,
    max_rows: usize,
}

struct CachedRow<V> {
    value: V,
    is_changed: bool,
}

impl<K: RowKey + Eq + Hash, V: Default + PartialEq + Serialize + DeserializeOwned> Cached<K, V> {
    pub(super) fn new(kind: u8) -> Self {
        Self { stored: Plain::new(kind), rows: Default::default(), max_rows: MAX_CACHED_ROWS }
    }

    pub(super) fn holding(self, max_rows: usize) -> Self {
        Self { max_rows, ..self }
    }

    pub(super) fn kind(&self) -> u8 {
        self.stored.kind
    }

    fn load(&mut self, disk: &Derived, key: K) -> Result<&mut CachedRow<V>> {
        Ok(match self.rows.entry(key) {
            Entry::Occupied(row) => row.into_mut(),
            Entry::Vacant(place) => place.insert(CachedRow { value: self.stored.get(disk, key)?, is_changed: false }),
        })
    }

    pub(super) fn get(&mut self, disk: &Derived, key: K) -> Result<&V> {
        Ok(&self.load(disk, key)?.value)
    }

    pub(super) fn edit(&mut self, disk: &Derived, key: K) -> Result<&mut V> {
        let row = self.load(disk, key)?;
        row.is_changed = true;
        Ok(&mut row.value)
    }

    /// Sets a row without reading what it was.
    pub(super) fn set(&mut self, key: K, value: V) {
        self.rows.insert(key, CachedRow { value, is_changed: true });
    }

    /// Caches a row whose value the caller knows, so that it need not be read.
    pub(super) fn remember(&mut self, key: K, value: V) {
        self.rows.entry(key).or_insert(CachedRow { value, is_changed: false });
    }

    /// Gives all rows, in order of key.
    pub(super) fn all(&mut self, disk: &mut Derived) -> Result<Vec<(K, V)>> {
        self.write_back(disk);
        scan(disk, self.kind(), [0u8; 0])
    }
}

/// What is done to every [`Cached`] table alike, whatever its types.
pub(super) trait Cache {
    /// Hands the changed rows to `disk`.
    fn write_back(&mut self, disk: &mut Derived);

    /// Writes the rows back and forgets them, if they are many.
    fn trim(&mut self, disk: &mut Derived);
}

impl<K: RowKey, V: Default + PartialEq + Serialize + DeserializeOwned> Cache for Cached<K, V> {
    fn write_back(&mut self, disk: &mut Derived) {
        for (&key, row) in &mut self.rows {
            if row.is_changed {
                self.stored.set(disk, key, &row.value);
                row.is_changed = false;
            }
        }
    }

    fn trim(&mut self, disk: &mut Derived) {
        if self.rows.len() > self.max_rows {
            self.write_back(disk);
            self.rows.clear();
        }
    }
}

/// For each `Owner`, an ordered list of `Item`s, each with a value.
pub(super) struct Lists<Owner, Item, V = ()> {
    kind: u8,
    types: PhantomData<fn(Owner, Item) -> V>,
}

impl<Owner: RowKey, Item: RowKey, V: Serialize + DeserializeOwned> Lists<Owner, Item, V> {
    pub(super) const fn new(kind: u8) -> Self {
        Self { kind, types: PhantomData }
    }

    /// The kind and the access, for lists that are only ever scanned.
    pub(super) fn scanned(&self) -> (u8, Access) {
        (self.kind, Access::Scanned { name_bytes: 1 + Owner::BYTES })
    }

    /// The kind and the access, for lists whose items are also looked up.
    pub(super) fn looked_up(&self) -> (u8, Access) {
        (self.kind, Access::ScannedAndLookedUp { name_bytes: 1 + Owner::BYTES })
    }

    pub(super) fn get(&self, disk: &Derived, owner: Owner, item: Item) -> Result<Option<V>> {
        disk.get(&row_key(self.kind, (owner, item)))
    }

    /// With `None`, takes the item off its list.
    pub(super) fn set(&self, disk: &mut Derived, owner: Owner, item: Item, value: Option<V>) {
        disk.set(&row_key(self.kind, (owner, item)), value.as_ref());
    }

    pub(super) fn of(&self, disk: &Derived, owner: Owner) -> Result<Vec<(Item, V)>> {
        scan(disk, self.kind, owner)
    }

    /// Up to `limit` items of a list: its first, or those that follow the item `after`.
    pub(super) fn page(
        &self,
        disk: &Derived,
        owner: Owner,
        after: Option<Item>,
        limit: usize,
    ) -> Result<Vec<(Item, V)>> {
        let mut from = KeyBytes::new();
        if let Some(item) = after {
            // A zero byte after a key gives the lowest key above it.
            (item, [0u8]).write(&mut from);
        }
        scan_from(disk, &row_key(self.kind, owner), &from).take(limit).collect()
    }

    /// The values on all lists.
    pub(super) fn all(&self, disk: &Derived) -> Result<Vec<V>> {
        Ok(scan::<(Owner, Item), V>(disk, self.kind, [0u8; 0])?.into_iter().map(|(_, value)| value).collect())
    }
}

impl<Owner: RowKey, First: RowKey, Rest: RowKey> Lists<Owner, (First, Rest)> {
    /// The part of a list whose items start with `first`.
    pub(super) fn part_of(&self, disk: &Derived, owner: Owner, first: First) -> Result<Vec<Rest>> {
        let rows = scan::<Rest, ()>(disk, self.kind, (owner, first))?;
        Ok(rows.into_iter().map(|(rest, ())| rest).collect())
    }
}
