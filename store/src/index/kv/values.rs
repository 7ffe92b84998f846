//! How a row's value is turned into bytes and back.

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};

pub(crate) fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    encode_onto(Vec::with_capacity(256), value)
}

pub(super) fn encode_onto(bytes: Vec<u8>, value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_io(value, bytes).expect("postcard can write any value whose length is known")
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::Index(error.to_string()))
}
