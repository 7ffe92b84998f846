//! A block is a few rows in order of key. Each row leaves out the bytes that its key shares with the key before.
//!
//! A row starts with one byte. Its high half is the number of shared bytes, and its low half is the value's code. That
//! code is 0 for a deletion, and otherwise one more than the value's length.
//!
//! A half that is [`FOLLOWS`] means that its number comes after that byte, as a varint. For the high half, a second
//! varint then gives the number of the key's own bytes.
//!
//! Any other row has a key as long as the key before. Its first own byte is stored as its **rise** over that key's byte,
//! since small numbers compress well. A high half of [`NEXT`] stands for a rise of one in the last byte.

use std::{cmp::Ordering, ops::Range};

use byteview::ByteView;

use super::values::{push_varint, take_varint};
use crate::base::error::{Error, Result};

/// A row's value, or `None` for a row that has been deleted. The deletion hides the row in older runs.
pub(super) type Value<T> = Option<T>;

/// A key and its value.
pub(super) type Row<'a> = (&'a [u8], Value<&'a [u8]>);

const FOLLOWS: usize = 15;
/// No row needs this as its number of shared bytes, since all keys in a block share their kind.
const NEXT: usize = 0;

#[derive(Default)]
pub(super) struct BlockBuilder {
    bytes: Vec<u8>,
    last_key: Vec<u8>,
}

impl BlockBuilder {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), last_key: Vec::new() }
    }

    /// Keys must come in ascending order, and be of one kind.
    pub(super) fn push(&mut self, key: &[u8], value: Value<&[u8]>) {
        let shared = if self.bytes.is_empty() { 0 } else { common_prefix(&self.last_key, key) };
        let is_like_last = (1..FOLLOWS).contains(&shared) && key.len() == self.last_key.len();
        let value_code = value.map_or(0, |value| value.len() + 1);
        let halves = |key_half: usize| (key_half << 4 | value_code.min(FOLLOWS)) as u8;
        let end_of_key = if is_like_last {
            let rise = key[shared] - self.last_key[shared];
            if rise == 1 && shared + 1 == key.len() {
                self.bytes.push(halves(NEXT));
            } else {
                self.bytes.extend([halves(shared), rise]);
            }
            &key[shared + 1..]
        } else {
            self.bytes.push(halves(FOLLOWS));
            push_varint(&mut self.bytes, shared);
            push_varint(&mut self.bytes, key.len() - shared);
            &key[shared..]
        };
        if value_code >= FOLLOWS {
            push_varint(&mut self.bytes, value_code);
        }
        self.bytes.extend_from_slice(end_of_key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.last_key.truncate(shared);
        self.last_key.extend_from_slice(&key[shared..]);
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
    rise: Option<u8>,
    /// The bytes after the shared ones, and after the one that has risen.
    end_of_key: &'a [u8],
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
        let (shared_key_bytes, rise, end_bytes) = match halves >> 4 {
            FOLLOWS => (take_varint(&mut self.bytes)?, None, take_varint(&mut self.bytes)?),
            NEXT => (self.last_key_bytes.checked_sub(1)?, Some(1), 0),
            shared => (shared, Some(*self.bytes.split_off_first()?), self.last_key_bytes.checked_sub(shared + 1)?),
        };
        let value_code = match halves & 0x0f {
            FOLLOWS => take_varint(&mut self.bytes)?,
            code => code,
        };
        if rise.is_none() {
            self.last_key_bytes = shared_key_bytes + end_bytes;
        }
        let end_of_key = self.bytes.split_off(..end_bytes)?;
        let value = self.bytes.split_off(..value_code.saturating_sub(1))?;
        Some(StoredRow { shared_key_bytes, rise, end_of_key, value: (value_code > 0).then_some(value) })
    }
}

/// Finds the row with that key, without putting the keys before it together.
pub(super) fn find<'a>(block: &'a [u8], key: &[u8]) -> Result<Option<Value<&'a [u8]>>> {
    // How many leading bytes the key has in common with the last row that was passed, whose key was lower.
    let mut matched = 0;
    // The byte by which that row was lower.
    let mut lower_byte = 0u8;
    let mut rest = Rest::of(block);
    while let Some(row) = rest.take_row()? {
        match row.shared_key_bytes.cmp(&matched) {
            // This row still has the byte by which the last one was lower.
            Ordering::Greater => continue,
            // This row is higher in a byte that the last one shared with the key.
            Ordering::Less => return Ok(None),
            Ordering::Equal => {}
        }
        if let Some(rise) = row.rise {
            lower_byte = lower_byte.wrapping_add(rise);
            match Some(&lower_byte).cmp(&key.get(matched)) {
                Ordering::Less => continue,
                Ordering::Equal => matched += 1,
                Ordering::Greater => return Ok(None),
            }
        }
        let rest_of_key = &key[matched..];
        let common = common_prefix(row.end_of_key, rest_of_key);
        match row.end_of_key.get(common).cmp(&rest_of_key.get(common)) {
            Ordering::Less => {
                matched += common;
                lower_byte = row.end_of_key.get(common).copied().unwrap_or_default();
            }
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
        let key = &mut self.row.key;
        match row.rise {
            Some(rise) => {
                key[row.shared_key_bytes] = key[row.shared_key_bytes].wrapping_add(rise);
                key.truncate(row.shared_key_bytes + 1);
            }
            None => key.truncate(row.shared_key_bytes),
        }
        key.extend_from_slice(row.end_of_key);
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
