//! How curation's values are written as keys, so that their bytes sort as they do.

use arrayvec::ArrayVec;
use compeer_protocol::keeping::Year;

use super::{
    author::Id,
    fingerprint::TextHash,
    rows::{ArticleId, AuthorNumber, GroupId, KeyStart, PosterId},
};

/// A key's bytes. They stay on the stack, since a commit makes dozens of keys for each article.
pub(super) type KeyBytes = ArrayVec<u8, 48>;

/// An article, author or poster is numbered in this many bytes, which is enough for a million million of each.
const NUMBER_BYTES: usize = 5;

/// A value of fixed length whose bytes sort as the value does, so that it can be a key or a part of one.
pub(super) trait KeyPart: Copy {
    const BYTES: usize;

    fn write(self, bytes: &mut KeyBytes);

    /// Takes the value off the start of `bytes`.
    fn take(bytes: &mut &[u8]) -> Option<Self>;
}

impl<const LENGTH: usize> KeyPart for [u8; LENGTH] {
    const BYTES: usize = LENGTH;

    fn write(self, bytes: &mut KeyBytes) {
        bytes.try_extend_from_slice(&self).expect("no table has keys as long as that");
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let (&own, rest) = bytes.split_first_chunk()?;
        *bytes = rest;
        Some(own)
    }
}

impl<A: KeyPart, B: KeyPart> KeyPart for (A, B) {
    const BYTES: usize = A::BYTES + B::BYTES;

    fn write(self, bytes: &mut KeyBytes) {
        self.0.write(bytes);
        self.1.write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some((A::take(bytes)?, B::take(bytes)?))
    }
}

impl KeyPart for Year {
    const BYTES: usize = 2;

    fn write(self, bytes: &mut KeyBytes) {
        self.number().to_be_bytes().write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        u16::from_be_bytes(KeyPart::take(bytes)?).try_into().ok()
    }
}

/// Makes a type a key by converting it to and from an array of bytes.
macro_rules! key_of_bytes {
    ($type:ty, $length:expr, $to_bytes:expr, $from_bytes:expr) => {
        impl KeyPart for $type {
            const BYTES: usize = $length;

            fn write(self, bytes: &mut KeyBytes) {
                let to_bytes: fn($type) -> [u8; $length] = $to_bytes;
                to_bytes(self).write(bytes);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                KeyPart::take(bytes).map($from_bytes)
            }
        }
    };
}

key_of_bytes!(u32, 4, u32::to_be_bytes, u32::from_be_bytes);
key_of_bytes!(Id, 10, |id| id.0, Id);
key_of_bytes!(GroupId, 6, |group| group.0, GroupId);
key_of_bytes!(TextHash, 7, |hash| hash.0, TextHash);
key_of_bytes!(KeyStart, 8, |start| start.0, KeyStart);
key_of_bytes!(ArticleId, NUMBER_BYTES, |id| bytes_of(id.0), |bytes| ArticleId(number_in(bytes)));
key_of_bytes!(AuthorNumber, NUMBER_BYTES, |author| bytes_of(author.0), |bytes| AuthorNumber(number_in(bytes)));
key_of_bytes!(PosterId, NUMBER_BYTES, |id| bytes_of(id.0), |bytes| PosterId(number_in(bytes)));

fn bytes_of(number: u64) -> [u8; NUMBER_BYTES] {
    *number.to_be_bytes().last_chunk().expect("a number has eight bytes")
}

fn number_in(bytes: [u8; NUMBER_BYTES]) -> u64 {
    bytes.into_iter().fold(0, |number, byte| number << 8 | u64::from(byte))
}
