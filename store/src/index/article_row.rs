//! The form in which a held article is stored in the index. Every article has such a row, and it is not compressed. So
//! it leaves out what the row's key says, and what nearly all articles have in common.
//!
//! A row is an [`ArticleRowStart`] and the article's size. An article in one group that has no [`Particulars`] is
//! **plain**, and its row ends with its number. Any other row ends with the first numbers and the particulars.

use compeer_protocol::{ArticleNumber, ContentPrefix, Day, Edition, Editions, Grade, ShortKey};
use serde::{Deserialize, Serialize};

use super::{
    bar_id::BarId,
    groups::GroupId,
    kv::values::{decode, decode_start, encode},
    rows::{Entry, Held},
};
use crate::base::{
    error::{Error, Result},
    position::Seq,
};

type Number = (GroupId, ArticleNumber);

/// The fields with which a row starts. They can be decoded without the rest.
#[derive(Serialize, Deserialize)]
pub(crate) struct ArticleRowStart {
    pub(crate) key: ShortKey,
    pub(crate) content: ContentPrefix,
    traits: [u8; 3],
}

impl ArticleRowStart {
    pub(super) fn grade(&self) -> Result<Grade> {
        Ok(Traits::unpack(self.traits)?.grade)
    }
}

/// An article's small values, which are packed into three bytes.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Traits {
    day: Day,
    grade: Grade,
    edition: Edition,
    live: bool,
    is_plain: bool,
}

const GRADES: [Grade; 3] = [Grade::Bad, Grade::Mixed, Grade::Good];
/// A day's code is stored less this, which is just below that of the first day of 1900. Zero means undated.
const DAY_CODE_BASE: u32 = 1900 << 9;

impl Traits {
    const DAY_SHIFT: u32 = 6;
    const GRADE_SHIFT: u32 = 4;
    const EDITION_SHIFT: u32 = 2;
    const LIVE_SHIFT: u32 = 1;

    /// From the highest bit down: 18 bits for the day, two for the grade, two for the edition, and one for each flag.
    fn pack(self) -> [u8; 3] {
        let day = if self.day == Day::UNDATED { 0 } else { self.day.code() - DAY_CODE_BASE };
        let bits = day << Self::DAY_SHIFT
            | (self.grade as u32) << Self::GRADE_SHIFT
            | (self.edition as u32) << Self::EDITION_SHIFT
            | u32::from(self.live) << Self::LIVE_SHIFT
            | u32::from(self.is_plain);
        let [_, packed @ ..] = bits.to_be_bytes();
        packed
    }

    fn unpack([high, middle, low]: [u8; 3]) -> Result<Self> {
        let garbled = || Error::Index("an article's row is garbled".into());
        let bits = u32::from_be_bytes([0, high, middle, low]);
        let two_bits_at = |shift: u32| (bits >> shift & 0b11) as usize;
        let day = match bits >> Self::DAY_SHIFT {
            0 => Day::UNDATED,
            day => Day::from_code(day + DAY_CODE_BASE).ok_or_else(garbled)?,
        };
        Ok(Self {
            day,
            grade: *GRADES.get(two_bits_at(Self::GRADE_SHIFT)).ok_or_else(garbled)?,
            edition: *Edition::ALL.get(two_bits_at(Self::EDITION_SHIFT)).ok_or_else(garbled)?,
            live: bits >> Self::LIVE_SHIFT & 1 == 1,
            is_plain: bits & 1 == 1,
        })
    }
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Particulars {
    /// The editions in which the article has its first numbers, if those are not all that hold it.
    first_editions: Option<Editions>,
    later_entries: Vec<Entry>,
    /// The record that is served, if it is not the one with which the article first arrived.
    replacement: Option<Seq>,
    /// The groups that the article counts in, if they are not those that it is numbered in.
    groups: Option<Vec<GroupId>>,
    locks: Vec<BarId>,
    requested_bars: Vec<BarId>,
    variants: Vec<ContentPrefix>,
}

pub(super) fn encode_row(held: Held) -> Vec<u8> {
    let Held { key, content, day, edition, grade, live, bytes, .. } = held;
    let mut later_entries = held.entries;
    let first = later_entries.remove(0);
    let has_own_groups = !held.groups.iter().eq(first.numbers.iter().map(|(group, _)| group));
    let particulars = Particulars {
        first_editions: (first.editions != Editions::holding(edition)).then_some(first.editions),
        later_entries,
        replacement: (held.seq != first.mark.seq).then_some(held.seq),
        groups: has_own_groups.then_some(held.groups),
        locks: held.locks,
        requested_bars: held.requested_bars,
        variants: held.variants,
    };
    let particulars = Some(particulars).filter(|particulars| *particulars != Particulars::default());
    let is_plain = first.numbers.len() == 1 && particulars.is_none();
    let start = ArticleRowStart { key, content, traits: Traits { day, grade, edition, live, is_plain }.pack() };
    if is_plain {
        encode(&(start, bytes, first.numbers[0]))
    } else {
        encode(&(start, bytes, first.numbers, particulars))
    }
}

/// `arrival` is the row's key.
pub(super) fn decode_row(row: &[u8], arrival: Seq) -> Result<Held> {
    let ((ArticleRowStart { key, content, traits }, bytes), end) = decode_start(row)?;
    let Traits { day, grade, edition, live, is_plain } = Traits::unpack(traits)?;
    let (numbers, particulars): (Vec<Number>, Option<Particulars>) =
        if is_plain { (vec![decode(end)?], None) } else { decode(end)? };
    let particulars = particulars.unwrap_or_default();
    let groups = particulars.groups.unwrap_or_else(|| numbers.iter().map(|&(group, _)| group).collect());
    let editions = particulars.first_editions.unwrap_or(Editions::holding(edition));
    let mut entries = vec![Entry { mark: arrival.into(), editions, numbers }];
    entries.extend(particulars.later_entries);
    Ok(Held {
        key,
        seq: particulars.replacement.unwrap_or(arrival),
        content,
        day,
        edition,
        grade,
        live,
        bytes,
        groups,
        entries,
        locks: particulars.locks,
        requested_bars: particulars.requested_bars,
        variants: particulars.variants,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_traits_come_back_from_their_bytes() {
        let days = ["1900-01-01", "1993-04-05", "2199-12-31", "undated"].map(|day| day.parse::<Day>().unwrap());
        for (day, grade) in days.into_iter().flat_map(|day| GRADES.map(|grade| (day, grade))) {
            for (edition, flags) in
                Edition::ALL.into_iter().flat_map(|edition| (0..4).map(move |flags| (edition, flags)))
            {
                let traits = Traits { day, grade, edition, live: flags >= 2, is_plain: flags % 2 == 1 };
                assert_eq!(Traits::unpack(traits.pack()).unwrap(), traits);
            }
        }
    }
}
