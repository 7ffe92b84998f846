//! How curation's values are written as keys, so that their bytes sort as they do.

use compeer_store::key_by_way_of;

use super::{
    author::Id,
    fingerprint::{TextHash, TextHashStart},
    rows::{ArticleId, AuthorNumber, GroupHash, GroupId, PosterId},
    tags::KeyStart,
};

/// An article, author or group is numbered in this many bytes, which is enough for a million million of each.
const NUMBER_BYTES: usize = 5;

key_by_way_of!(Id, [u8; 10], |id| id.0, Id);
key_by_way_of!(GroupHash, [u8; 6], |hash| hash.0, GroupHash);
key_by_way_of!(TextHash, [u8; 7], |hash| hash.0, TextHash);
key_by_way_of!(TextHashStart, [u8; 3], |start| start.0, TextHashStart);
key_by_way_of!(KeyStart, [u8; 6], |start| start.0, KeyStart);
key_by_way_of!(ArticleId, [u8; NUMBER_BYTES], |id| bytes_of(id.0), |bytes| ArticleId(number_in(bytes)));
key_by_way_of!(AuthorNumber, [u8; NUMBER_BYTES], |author| bytes_of(author.0), |bytes| AuthorNumber(number_in(bytes)));
key_by_way_of!(GroupId, [u8; NUMBER_BYTES], |id| bytes_of(id.0), |bytes| GroupId(number_in(bytes)));
key_by_way_of!(PosterId, (AuthorNumber, u32), |id| (id.author, id.ordinal), |(author, ordinal)| PosterId {
    author,
    ordinal
});

fn bytes_of(number: u64) -> [u8; NUMBER_BYTES] {
    *number.to_be_bytes().last_chunk().expect("a number has eight bytes")
}

fn number_in(bytes: [u8; NUMBER_BYTES]) -> u64 {
    bytes.into_iter().fold(0, |number, byte| number << 8 | u64::from(byte))
}
