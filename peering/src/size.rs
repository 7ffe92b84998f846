//! Reads a size that a person wrote, with an error that shows how to write one.

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de::Error};

const EXPECTED: &str = "expected a size, such as \"500 KiB\", \"2 GB\" or a number of bytes";

/// For `deserialize_with`.
pub(crate) fn read<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ByteSize, D::Error> {
    ByteSize::deserialize(deserializer).map_err(|_| Error::custom(EXPECTED))
}

/// The same, for a setting that may be absent.
pub(crate) fn read_some<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<ByteSize>, D::Error> {
    Option::deserialize(deserializer).map_err(|_| Error::custom(EXPECTED))
}
