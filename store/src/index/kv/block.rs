//! A block is a few rows in order of key. Each row leaves out the bytes that its key shares with the key before.
//!
//! A row starts with one byte. Its high half is the number of shared bytes, and its low half is the value's code. That
//! code is 0 for a deletion, and otherwise one more than the value's length.
//!
//! A half that is [`FOLLOWS`] means that its number comes after that byte, as a varint. For the high half, a second
//! varint then gives the number of the key's own bytes. Any other row has a key as long as the key before.

use std::{cmp::Ordering, ops::Range};

use byteview::ByteView;

use super::values::encode_onto;
use crate::base::error::{Error, Result};

/// A row's value, or `None` for a row that has been deleted. The deletion hides the row in older runs.
pub(super) type Value<T> = Option<T>;

/// A key and its value.
pub(super) type Row<'a> = (&'a [u8], Value<&'a [u8]>);

const FOLLOWS: usize = 15;

#[derive(Default)]
pub(super) struct BlockBuilder {
    bytes: Vec<u8>,
    last_key: Vec<u8>,
}

impl BlockBuilder {
    /// Keys must come in ascending order.
    pub(super) fn push(&mut self, key: &[u8], value: Value<&[u8]>) {
        let shared = if self.bytes.is_empty() { 0 } else { common_prefix(&self.last_key, key) };
        let is_like_last = !self.bytes.is_empty() && key.len() == self.last_key.len();
        let key_half = if is_like_last { shared.min(FOLLOWS) } else { FOLLOWS };
        let value_code = value.map_or(0, |value| value.len() + 1);
        self.bytes.push((key_half << 4 | value_code.min(FOLLOWS)) as u8);
        if key_half == FOLLOWS {
            self.push_varint(shared);
            self.push_varint(key.len() - shared);
        }
        if value_code >= FOLLOWS {
            self.push_varint(value_code);
        }
        self.bytes.extend_from_slice(&key[shared..]);
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.last_key.truncate(shared);
        self.last_key.extend_from_slice(&key[shared..]);
    }

    fn push_varint(&mut self, number: usize) {
        self.bytes = encode_onto(std::mem::take(&mut self.bytes), &number);
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn last_key(&self) -> &[u8] {
        &self.last_key
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
    }
}

/// One row as it is stored.
struct StoredRow<'a> {
    shared_key_bytes: usize,
    own_key: &'a [u8],
    value: Value<&'a [u8]>,
}

/// The rows of a block that are still to be read.
struct Rest<'a> {
    bytes: &'a [u8],
    last_key_bytes: usize,
}

impl<'a> Rest<'a> {
    fn of(block: &'a [u8]) -> Self {
        Self { bytes: block, last_key_bytes: 0 }
    }

    #[inline(always)]
    fn take_row(&mut self) -> Result<Option<StoredRow<'a>>> {
        let Some(&halves) = self.bytes.split_off_first() else { return Ok(None) };
        self.take_row_after(halves.into()).map(Some).ok_or_else(|| Error::Index("a block is garbled".into()))
    }

    #[inline(always)]
    fn take_row_after(&mut self, halves: usize) -> Option<StoredRow<'a>> {
        let (shared_key_bytes, own_key_bytes) = match halves >> 4 {
            FOLLOWS => (self.take_varint()?, self.take_varint()?),
            shared => (shared, self.last_key_bytes.checked_sub(shared)?),
        };
        let value_code = match halves & 0x0f {
            FOLLOWS => self.take_varint()?,
            code => code,
        };
        self.last_key_bytes = shared_key_bytes + own_key_bytes;
        let own_key = self.bytes.split_off(..own_key_bytes)?;
        let value = self.bytes.split_off(..value_code.saturating_sub(1))?;
        Some(StoredRow { shared_key_bytes, own_key, value: (value_code > 0).then_some(value) })
    }

    #[inline(always)]
    fn take_varint(&mut self) -> Option<usize> {
        let (number, rest) = postcard::take_from_bytes::<u32>(self.bytes).ok()?;
        self.bytes = rest;
        Some(number as usize)
    }
}

/// Finds the row with that key, without putting the keys before it together.
pub(super) fn find<'a>(block: &'a [u8], key: &[u8]) -> Result<Option<Value<&'a [u8]>>> {
    // How many leading bytes the key has in common with the last row that was passed, whose key was lower.
    let mut matched = 0;
    let mut rest = Rest::of(block);
    while let Some(row) = rest.take_row()? {
        match row.shared_key_bytes.cmp(&matched) {
            // This row still has the byte by which the last one was lower.
            Ordering::Greater => continue,
            // This row is higher in a byte that the last one shared with the key.
            Ordering::Less => return Ok(None),
            Ordering::Equal => {}
        }
        let rest_of_key = &key[matched..];
        let common = common_prefix(row.own_key, rest_of_key);
        match row.own_key.get(common).cmp(&rest_of_key.get(common)) {
            Ordering::Less => matched += common,
            Ordering::Equal => return Ok(Some(row.value)),
            Ordering::Greater => return Ok(None),
        }
    }
    Ok(None)
}

pub(super) fn has_deletion(block: &[u8]) -> Result<bool> {
    let mut rest = Rest::of(block);
    while let Some(row) = rest.take_row()? {
        if row.value.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Where in a block its values are.
pub(super) fn value_places(block: &[u8]) -> Result<Vec<Range<usize>>> {
    let mut places = Vec::new();
    let mut rest = Rest::of(block);
    while let Some(row) = rest.take_row()? {
        let end = block.len() - rest.bytes.len();
        places.extend(row.value.map(|value| end - value.len()..end));
    }
    Ok(places)
}

/// Goes through a block's rows in order. A scan that stops early then pays only for the rows that it has taken.
#[derive(Default)]
pub(super) struct BlockRows {
    block: ByteView,
    /// Where the next row starts.
    position: usize,
    is_at_first: bool,
    pub(super) row: FoundRow,
}

/// A row's whole key, and where in its block the value is.
#[derive(Clone, Default)]
pub(super) struct FoundRow {
    pub(super) key: Vec<u8>,
    value: Value<Range<usize>>,
}

impl BlockRows {
    pub(super) fn begin(&mut self, block: ByteView) {
        self.block = block;
        self.position = 0;
        self.is_at_first = false;
    }

    /// Goes on to the next row, and gives whether there is one.
    pub(super) fn advance(&mut self) -> Result<bool> {
        let block = &self.block[..];
        let mut rest = Rest { bytes: &block[self.position..], last_key_bytes: self.row.key.len() };
        let Some(row) = rest.take_row()? else { return Ok(false) };
        self.is_at_first = self.position == 0;
        self.position = block.len() - rest.bytes.len();
        self.row.key.truncate(row.shared_key_bytes);
        self.row.key.extend_from_slice(row.own_key);
        self.row.value = row.value.map(|value| self.position - value.len()..self.position);
        Ok(true)
    }

    /// Gives the whole block, if the present row is its first.
    pub(super) fn all_if_at_first(&self) -> Option<&ByteView> {
        self.is_at_first.then_some(&self.block)
    }

    pub(super) fn value(&self) -> Value<&[u8]> {
        self.row.value.clone().map(|place| &self.block[place])
    }
}

pub(super) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
