//! How the index's values are written as keys, so that their bytes sort as they do.

use compeer_protocol::{ArticleNumber, ShortKey, Time};

use super::{
    bar_id::BarId,
    groups::GroupId,
    kv::table::{KeyBytes, RowKey},
};
use crate::base::position::{Mark, Seq};

/// Makes a type a key by converting it to and from another that is one.
macro_rules! key_by_way_of {
    ($type:ty, $plain:ty, $to_plain:expr, $from_plain:expr) => {
        impl RowKey for $type {
            const BYTES: usize = <$plain>::BYTES;

            fn write(self, bytes: &mut KeyBytes) {
                let to_plain: fn($type) -> $plain = $to_plain;
                to_plain(self).write(bytes);
            }

            fn take(bytes: &mut &[u8]) -> Option<Self> {
                <$plain>::take(bytes).map($from_plain)
            }
        }
    };
}

key_by_way_of!(u8, [u8; 1], u8::to_be_bytes, u8::from_be_bytes);
key_by_way_of!(u32, [u8; 4], u32::to_be_bytes, u32::from_be_bytes);
key_by_way_of!(u64, [u8; 8], u64::to_be_bytes, u64::from_be_bytes);
key_by_way_of!(Seq, u64, |seq| seq.0, Seq);
key_by_way_of!(Mark, (Seq, u32), |mark| (mark.seq, mark.step), |(seq, step)| Mark { seq, step });
key_by_way_of!(GroupId, u32, |group| group.0, GroupId);
key_by_way_of!(ArticleNumber, u32, |number| number.0, ArticleNumber);
key_by_way_of!(ShortKey, [u8; 16], |key| *key.as_bytes(), ShortKey::from);
key_by_way_of!(BarId, [u8; 10], |id| id.0, BarId);
// A time before 1970 counts as 1970.
key_by_way_of!(Time, u64, |time| time.0.max(0) as u64, |seconds| Time(seconds as i64));
key_by_way_of!(
    Posting,
    ((GroupId, u32), (u8, Seq)),
    |posting| ((posting.group, posting.day_code), (posting.key_start, posting.arrival)),
    |((group, day_code), (key_start, arrival))| Posting { group, day_code, key_start, arrival }
);

/// Says that an article counts in a group on a day.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Posting {
    pub(crate) group: GroupId,
    pub(crate) day_code: u32,
    /// The first byte of the article's key, so that a slice of a day is found without reading the rest of the day.
    pub(crate) key_start: u8,
    pub(crate) arrival: Seq,
}

/// The start of an article's key. It is enough to find the article's row, which has the whole key.
pub(super) type Fingerprint = [u8; 6];

pub(super) fn fingerprint(key: ShortKey) -> Fingerprint {
    *key.as_bytes().first_chunk().expect("a key is longer than its fingerprint")
}
