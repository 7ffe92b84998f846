//! Converts mesh messages to and from bytes, in the postcard format.

use serde::{Serialize, de::DeserializeOwned};

/// The error for bytes that are not the kind of message that was expected.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("a malformed message")]
pub struct Malformed;

/// Encodes a message in the postcard format.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("postcard can write any value whose length is known")
}

/// Decodes a message. Bytes after it are ignored, which leaves later versions room to add fields.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    postcard::from_bytes(bytes).or(Err(Malformed))
}

/// Decodes a message, and gives the bytes that follow it, which are its trailer.
pub fn decode_with_trailer<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, &[u8]), Malformed> {
    postcard::take_from_bytes(bytes).or(Err(Malformed))
}
