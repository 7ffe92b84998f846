//! How a row's value is turned into bytes and back.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::base::error::{Error, Result};

pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    encode_onto(Vec::with_capacity(256), value)
}

pub(super) fn encode_onto(bytes: Vec<u8>, value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_io(value, bytes).expect("postcard can write any value whose length is known")
}

pub(super) fn push_varint(bytes: &mut Vec<u8>, number: usize) {
    let mut room = [0; 10];
    bytes.extend_from_slice(postcard::to_slice(&number, &mut room).expect("a varint has at most 10 bytes"));
}

#[inline(always)]
pub(super) fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let (number, rest) = postcard::take_from_bytes::<u32>(bytes).ok()?;
    *bytes = rest;
    Some(number as usize)
}

/// Encodes values one after another. The row's length says where they end, so their number is not stored.
pub(crate) fn encode_series(values: &[impl Serialize]) -> Vec<u8> {
    values.iter().fold(Vec::new(), encode_onto)
}

pub(crate) fn decode_series<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<Vec<T>> {
    let mut values = Vec::new();
    while !bytes.is_empty() {
        let (value, rest) = decode_start(bytes)?;
        values.push(value);
        bytes = rest;
    }
    Ok(values)
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::Index(error.to_string()))
}

/// Gives the value with which these bytes start, and the bytes after it.
pub(crate) fn decode_start<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<(T, &'a [u8])> {
    postcard::take_from_bytes(bytes).map_err(|error| Error::Index(error.to_string()))
}
