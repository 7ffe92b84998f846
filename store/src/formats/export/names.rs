//! File names that are safe on Linux, macOS and Windows, and distinct on a disk that ignores case.

use compeer_protocol::MessageId;
use md5::{Digest, Md5};

/// A name has at most this length, which leaves room under Windows' limit of 260 for a whole path.
const MAX_BYTES: usize = 100;
const HASH_DIGITS: usize = 32;

/// Makes a file name of any text. Unsafe bytes become `%xx`, and a name that is too long ends in a hash.
pub(super) fn escaped(text: &str) -> String {
    let stem = text.split('.').next().unwrap_or_default();
    let is_port = |port| stem.strip_prefix(port).is_some_and(|rest| matches!(rest.as_bytes(), [b'0'..=b'9']));
    let is_device = ["con", "prn", "aux", "nul"].contains(&stem) || is_port("com") || is_port("lpt");
    let mut name = String::with_capacity(text.len());
    for (at, byte) in text.bytes().enumerate() {
        let is_plain = match byte {
            _ if at == 0 && is_device => false,
            b'.' => at > 0 && at + 1 < text.len(),
            b'-' => at > 0,
            _ => matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'+' | b'=' | b'@'),
        };
        if is_plain { name.push(byte.into()) } else { name += &format!("%{byte:02x}") }
    }
    if name.len() > MAX_BYTES {
        name.truncate(MAX_BYTES - HASH_DIGITS - 1);
        name += &format!("~{}", digest(text.as_bytes()));
    }
    name
}

/// A hash in hexadecimal, for a file that is named by what it holds.
pub(super) fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..HASH_DIGITS].to_owned()
}

pub(super) fn of_id(id: &MessageId) -> String {
    escaped(&id.as_str()[1..id.as_str().len() - 1])
}

/// The four quarters of the MD5 hash of an id, which must include its angle brackets.
pub(super) fn quarters(id: &[u8]) -> [u32; 4] {
    let hash = Md5::digest(id);
    std::array::from_fn(|n| u32::from_be_bytes(hash.as_chunks().0[n]))
}
