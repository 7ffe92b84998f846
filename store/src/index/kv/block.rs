//! A block is a few rows in order of key. Each row leaves out the bytes that its key shares with the key before.

use std::{cmp::Ordering, ops::Range};

use byteview::ByteView;

use crate::base::error::{Error, Result};

/// A row's value, or `None` for a row that has been deleted. The deletion hides the row in older runs.
pub(super) type Value<T> = Option<T>;

/// A key and its value.
pub(super) type Row<'a> = (&'a [u8], Value<&'a [u8]>);

/// What stands before a row's bytes, as three varints.
#[derive(serde::Serialize, serde::Deserialize)]
struct RowHeader {
    shared_key_bytes: u32,
    own_key_bytes: u32,
    /// One more than the value's length, or 0 for a deletion.
    value_code: u32,
}

#[derive(Default)]
pub(super) struct BlockBuilder {
    bytes: Vec<u8>,
    last_key: Vec<u8>,
}

impl BlockBuilder {
    /// Keys must come in ascending order.
    pub(super) fn push(&mut self, key: &[u8], value: Value<&[u8]>) {
        let shared = if self.bytes.is_empty() { 0 } else { common_prefix(&self.last_key, key) };
        let header = RowHeader {
            shared_key_bytes: shared as u32,
            own_key_bytes: (key.len() - shared) as u32,
            value_code: value.map_or(0, |value| value.len() as u32 + 1),
        };
        let mut room = [0; 15];
        self.bytes.extend_from_slice(postcard::to_slice(&header, &mut room).expect("three varints fit in 15 bytes"));
        self.bytes.extend_from_slice(&key[shared..]);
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
    own_key: &'a [u8],
    value: Value<&'a [u8]>,
}

/// Takes the first row off `rest`.
#[inline(always)]
fn take_row<'a>(rest: &mut &'a [u8]) -> Result<StoredRow<'a>> {
    let garbled = || Error::Index("a block is garbled".into());
    let (header, after) = match **rest {
        // Nearly every header is three single bytes, and a lookup passes over dozens of them.
        [shared @ ..0x80, own @ ..0x80, value @ ..0x80, ref after @ ..] => {
            (RowHeader { shared_key_bytes: shared.into(), own_key_bytes: own.into(), value_code: value.into() }, after)
        }
        // The length of a longer value, such as an overview, takes two bytes, the low seven bits first.
        [shared @ ..0x80, own @ ..0x80, low, high @ ..0x80, ref after @ ..] => {
            let value_code = u32::from(high) << 7 | u32::from(low & 0x7f);
            (RowHeader { shared_key_bytes: shared.into(), own_key_bytes: own.into(), value_code }, after)
        }
        _ => postcard::take_from_bytes(rest).map_err(|_| garbled())?,
    };
    let (own_key, after) = after.split_at_checked(header.own_key_bytes as usize).ok_or_else(garbled)?;
    let (value, after) = after.split_at_checked(header.value_code.saturating_sub(1) as usize).ok_or_else(garbled)?;
    *rest = after;
    let value = (header.value_code > 0).then_some(value);
    Ok(StoredRow { shared_key_bytes: header.shared_key_bytes as usize, own_key, value })
}

/// Finds the row with that key, without putting the keys before it together.
pub(super) fn find<'a>(mut block: &'a [u8], key: &[u8]) -> Result<Option<Value<&'a [u8]>>> {
    // How many leading bytes the key has in common with the last row that was passed, whose key was lower.
    let mut matched = 0;
    while !block.is_empty() {
        let row = take_row(&mut block)?;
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

pub(super) fn has_deletion(mut block: &[u8]) -> Result<bool> {
    while !block.is_empty() {
        if take_row(&mut block)?.value.is_none() {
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
        let mut rest = &block[self.position..];
        if rest.is_empty() {
            return Ok(false);
        }
        let row = take_row(&mut rest)?;
        self.is_at_first = self.position == 0;
        self.position = block.len() - rest.len();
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
