//! How the index's values are written as keys, so that their bytes sort as they do.

use compeer_protocol::{ArticleNumber, ShortKey, Time, keeping::Year};

use super::{
    bar_id::BarId,
    groups::GroupId,
    kv::row_key::{KeyBytes, RowKey, key_by_way_of},
};
use crate::base::position::{Mark, Seq};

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
    ((GroupId, u32), (u8, ShortSeq)),
    |posting| ((posting.group, posting.day_code), (posting.key_start, shorten(posting.arrival))),
    |((group, day_code), (key_start, arrival))| Posting { group, day_code, key_start, arrival: lengthen(arrival) }
);

/// A record's number in five bytes, which are enough for a million million records.
type ShortSeq = [u8; 5];

/// A higher number, such as the end of a range, becomes the highest that fits.
fn shorten(seq: Seq) -> ShortSeq {
    let [0, 0, 0, short @ ..] = seq.0.to_be_bytes() else { return [u8::MAX; _] };
    short
}

fn lengthen([a, b, c, d, e]: ShortSeq) -> Seq {
    Seq(u64::from_be_bytes([0, 0, 0, a, b, c, d, e]))
}

impl RowKey for Year {
    const BYTES: usize = 2;

    fn write(self, bytes: &mut KeyBytes) {
        self.number().to_be_bytes().write(bytes);
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        u16::from_be_bytes(RowKey::take(bytes)?).try_into().ok()
    }
}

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
pub(super) type Fingerprint = [u8; 5];

pub(super) fn fingerprint(key: ShortKey) -> Fingerprint {
    *key.as_bytes().first_chunk().expect("a key is longer than its fingerprint")
}
