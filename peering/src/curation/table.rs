//! Two typed ways to keep rows in curation's [`Derived`] table: as cached values, and as lists.

use std::{collections::hash_map::Entry, hash::Hash, marker::PhantomData};

use compeer_store::{Derived, Error, Result};
use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

/// A key's bytes. They stay on the stack, since a commit makes dozens of keys for each article.
pub(super) type KeyBytes = SmallVec<[u8; 64]>;

/// A value of fixed length whose bytes sort as the value does, so that it can be a key or a part of one.
pub(super) trait KeyPart: Copy {
    fn write(self, bytes: &mut KeyBytes);

    /// Takes the value off the start of `bytes`.
    fn take(bytes: &mut &[u8]) -> Option<Self>;
}

impl<const LENGTH: usize> KeyPart for [u8; LENGTH] {
    fn write(self, bytes: &mut KeyBytes) {
        bytes.extend_from_slice(&self);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let (&own, rest) = bytes.split_first_chunk()?;
        *bytes = rest;
        Some(own)
    }
}

impl KeyPart for u32 {
    fn write(self, bytes: &mut KeyBytes) {
        self.to_be_bytes().write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        KeyPart::take(bytes).map(Self::from_be_bytes)
    }
}

impl<A: KeyPart, B: KeyPart> KeyPart for (A, B) {
    fn write(self, bytes: &mut KeyBytes) {
        self.0.write(bytes);
        self.1.write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::take(bytes)?, B::take(bytes)?))
    }
}

fn row_key(kind: u8, key: impl KeyPart) -> KeyBytes {
    let mut bytes = KeyBytes::new();
    bytes.push(kind);
    key.write(&mut bytes);
    bytes
}

/// Scans the rows of one kind whose keys start with `prefix`. Gives the rest of each key, with its value.
fn scan<Rest: KeyPart, V: DeserializeOwned>(disk: &Derived, kind: u8, prefix: impl KeyPart) -> Result<Vec<(Rest, V)>> {
    let mut rows = Vec::new();
    for row in disk.scan(&row_key(kind, prefix), b"") {
        let (rest, value) = row?;
        let rest = Rest::take(&mut &rest[..]).ok_or_else(|| Error::Index("a key of curation is cut short".into()))?;
        rows.push((rest, value));
    }
    Ok(rows)
}

/// Rows that are looked up and changed again and again. Each is decoded once, changed in memory, and encoded once when
/// it is written back. A row that does not exist reads as the default value, and a row with that value is deleted.
pub(super) struct Cached<K, V> {
    pub(super) kind: u8,
    rows: foldhash::HashMap<K, CachedRow<V>>,
}

struct CachedRow<V> {
    value: V,
    is_changed: bool,
}

impl<K: KeyPart + Eq + Hash, V: Default + PartialEq + Serialize + DeserializeOwned> Cached<K, V> {
    pub(super) fn new(kind: u8) -> Self {
        Self { kind, rows: Default::default() }
    }

    fn load(&mut self, disk: &Derived, key: K) -> Result<&mut CachedRow<V>> {
        Ok(match self.rows.entry(key) {
            Entry::Occupied(row) => row.into_mut(),
            Entry::Vacant(place) => {
                let value = disk.get(&row_key(self.kind, key))?.unwrap_or_default();
                place.insert(CachedRow { value, is_changed: false })
            }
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

    pub(super) fn rows_in_memory(&self) -> usize {
        self.rows.len()
    }

    /// Hands the changed rows to `disk`, and forgets all rows.
    pub(super) fn write_back(&mut self, disk: &mut Derived) {
        for (key, row) in self.rows.drain() {
            if row.is_changed {
                disk.set(&row_key(self.kind, key), Some(&row.value).filter(|value| **value != V::default()));
            }
        }
    }

    /// Gives all rows, in order of key.
    pub(super) fn all(&mut self, disk: &mut Derived) -> Result<Vec<(K, V)>> {
        self.write_back(disk);
        scan(disk, self.kind, [0u8; 0])
    }
}

/// For each `Owner`, an ordered list of `Item`s, each with a value.
pub(super) struct Lists<Owner, Item, V = ()> {
    pub(super) kind: u8,
    types: PhantomData<fn(Owner, Item) -> V>,
}

impl<Owner: KeyPart, Item: KeyPart, V: Serialize + DeserializeOwned> Lists<Owner, Item, V> {
    pub(super) const fn new(kind: u8) -> Self {
        Self { kind, types: PhantomData }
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

    /// The values on all lists.
    pub(super) fn all(&self, disk: &Derived) -> Result<Vec<V>> {
        Ok(scan::<(Owner, Item), V>(disk, self.kind, [0u8; 0])?.into_iter().map(|(_, value)| value).collect())
    }
}

impl<Owner: KeyPart, First: KeyPart, Rest: KeyPart> Lists<Owner, (First, Rest)> {
    /// The part of a list whose items start with `first`.
    pub(super) fn part_of(&self, disk: &Derived, owner: Owner, first: First) -> Result<Vec<Rest>> {
        let rows = scan::<Rest, ()>(disk, self.kind, (owner, first))?;
        Ok(rows.into_iter().map(|(rest, ())| rest).collect())
    }
}
