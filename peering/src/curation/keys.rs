//! How curation's values are written as keys, so that their bytes sort as they do.

use smallvec::SmallVec;

use super::{
    author::Id,
    fingerprint::TextHash,
    rows::{ArticleId, AuthorNumber, GroupId, PosterId},
};

/// A key's bytes. They stay on the stack, since a commit makes dozens of keys for each article.
pub(super) type KeyBytes = SmallVec<[u8; 64]>;

/// An article, author or poster is numbered in this many bytes, which is enough for a million million of each.
const NUMBER_BYTES: usize = 5;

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

impl<A: KeyPart, B: KeyPart> KeyPart for (A, B) {
    fn write(self, bytes: &mut KeyBytes) {
        self.0.write(bytes);
        self.1.write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::take(bytes)?, B::take(bytes)?))
    }
}

/// Makes a type a key by converting it to and from an array of bytes.
macro_rules! key_of_bytes {
    ($type:ty, $to_bytes:expr, $from_bytes:expr) => {
        impl KeyPart for $type {
            fn write(self, bytes: &mut KeyBytes) {
                let to_bytes: fn($type) -> _ = $to_bytes;
                to_bytes(self).write(bytes);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                KeyPart::take(bytes).map($from_bytes)
            }
        }
    };
}

key_of_bytes!(u32, u32::to_be_bytes, u32::from_be_bytes);
key_of_bytes!(Id, |id| id.0, Id);
key_of_bytes!(GroupId, |group| group.0, GroupId);
key_of_bytes!(TextHash, |hash| hash.0, TextHash);
key_of_bytes!(ArticleId, |id| bytes_of(id.0), |bytes| ArticleId(number_in(bytes)));
key_of_bytes!(AuthorNumber, |author| bytes_of(author.0), |bytes| AuthorNumber(number_in(bytes)));
key_of_bytes!(PosterId, |id| bytes_of(id.0), |bytes| PosterId(number_in(bytes)));

fn bytes_of(number: u64) -> [u8; NUMBER_BYTES] {
    *number.to_be_bytes().last_chunk().expect("a number has eight bytes")
}

fn number_in(bytes: [u8; NUMBER_BYTES]) -> u64 {
    bytes.into_iter().fold(0, |number, byte| number << 8 | u64::from(byte))
}
