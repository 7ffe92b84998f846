//! Gives each kind of row its types: a [`Table`] knows what its keys and values are.

use std::{iter, marker::PhantomData, ops::RangeInclusive};

use byteview::ByteView;
use serde::{Serialize, de::DeserializeOwned};

use super::{
    map::Kv,
    merge::Merged,
    order::Order,
    row_key::{KeyBytes, RowKey},
    values::{decode, decode_series},
};
use crate::base::error::{Error, Result};

/// The rows of one kind, whose keys are `K` and whose values are `V`.
pub(crate) struct Table<K, V> {
    pub(crate) kind: u8,
    types: PhantomData<fn(K) -> V>,
}

impl<K: RowKey, V> Table<K, V> {
    pub(crate) const fn new(kind: u8) -> Self {
        Self { kind, types: PhantomData }
    }

    pub(crate) fn key_bytes(&self, key: K) -> KeyBytes {
        let mut bytes = KeyBytes::new();
        bytes.push(self.kind);
        key.write(&mut bytes);
        bytes
    }

    /// Gives a value without decoding it, for a value that borrows from its bytes.
    pub(crate) fn get_encoded(&self, kv: &Kv, key: K) -> Result<Option<ByteView>> {
        kv.get(&self.key_bytes(key))
    }

    pub(crate) fn has(&self, kv: &Kv, key: K) -> Result<bool> {
        Ok(self.get_encoded(kv, key)?.is_some())
    }

    pub(crate) fn put_encoded(&self, kv: &mut Kv, key: K, value: &[u8]) {
        kv.set(&self.key_bytes(key), Some(value));
    }

    pub(crate) fn delete(&self, kv: &mut Kv, key: K) {
        kv.set(&self.key_bytes(key), None);
    }

    /// Scans a range of keys without decoding the values. The range must not be empty.
    pub(crate) fn scan_encoded<'a>(&self, kv: &'a Kv, keys: RangeInclusive<K>, order: Order) -> EncodedRows<'a, K> {
        EncodedRows {
            rows: kv.scan(&self.key_bytes(*keys.start()), &self.key_bytes(*keys.end()), order),
            key: PhantomData,
        }
    }
}

/// The value of a row that is a short list, which is stored without its length. An empty list has no row.
pub(crate) struct Series<T>(PhantomData<T>);

impl<K: RowKey, T: Serialize + DeserializeOwned> Table<K, Series<T>> {
    pub(crate) fn get_series(&self, kv: &Kv, key: K) -> Result<Vec<T>> {
        decode_series(&self.get_encoded(kv, key)?.unwrap_or_default())
    }

    pub(crate) fn put_series(&self, kv: &mut Kv, key: K, series: &[T]) {
        kv.set_series(&self.key_bytes(key), series);
    }
}

/// A scan of a [`Table`] that lends each value as it is stored.
pub(crate) struct EncodedRows<'a, K> {
    rows: Merged<'a>,
    key: PhantomData<K>,
}

impl<K: RowKey> EncodedRows<'_, K> {
    pub(crate) fn next_row(&mut self) -> Result<Option<(K, &[u8])>> {
        let Some((key, value)) = self.rows.next_existing()? else { return Ok(None) };
        let key = K::take(&mut &key[1..]).ok_or_else(|| Error::Index("a key is cut short".into()))?;
        Ok(Some((key, value)))
    }
}

impl<K: RowKey, V: Serialize + DeserializeOwned> Table<K, V> {
    pub(crate) fn get(&self, kv: &Kv, key: K) -> Result<Option<V>> {
        self.get_encoded(kv, key)?.map(|bytes| decode(&bytes)).transpose()
    }

    pub(crate) fn put(&self, kv: &mut Kv, key: K, value: &V) {
        kv.encode_and_set(&self.key_bytes(key), value);
    }

    /// Scans a range of keys upwards. The range must not be empty.
    pub(crate) fn scan<'a>(
        &self,
        kv: &'a Kv,
        keys: RangeInclusive<K>,
    ) -> impl Iterator<Item = Result<(K, V)>> + use<'a, K, V> {
        let mut rows = self.scan_encoded(kv, keys, Order::Up);
        iter::from_fn(move || Some(rows.next_row().transpose()?.and_then(|(key, value)| Ok((key, decode(value)?)))))
    }

    /// This panics if a key of all zero bits, or of all one bits, is no valid `K`.
    pub(crate) fn scan_all<'a>(&self, kv: &'a Kv) -> impl Iterator<Item = Result<(K, V)>> + use<'a, K, V> {
        let key_of = |byte| K::take(&mut &vec![byte; K::BYTES][..]).expect("any bytes of that length are a key");
        self.scan(kv, key_of(0)..=key_of(u8::MAX))
    }
}
