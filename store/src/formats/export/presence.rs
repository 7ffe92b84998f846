//! A `.pyr` file: a bitmap of which ids may be present, in four lanes, one for each quarter of an id's MD5.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use crate::formats::signatures::PRESENCE_FORMAT;

/// Fills at most 22% of a lane, so that 1 absent id in 400 passes all four.
const BITS_PER_ID: u64 = 4;
const MIN_LANE_BITS: u64 = 64;
/// All that a quarter can address.
const MAX_LANE_BITS: u64 = 1 << 32;

pub(super) struct Presence {
    count: u64,
    lane_bits: u64,
    lanes: Vec<u8>,
}

/// The byte and the bit in it, for each lane. A lane that is folded in half is a lane of half the size.
fn places(quarters: [u32; 4], lane_bits: u64) -> impl Iterator<Item = (u64, u8)> {
    (0..).zip(quarters).map(move |(lane, quarter)| {
        let bit = lane * lane_bits + u64::from(quarter) % lane_bits;
        (bit / 8, 1 << (bit % 8))
    })
}

impl Presence {
    pub(super) fn sized_for(count: u64) -> Self {
        let lane_bits = count.saturating_mul(BITS_PER_ID).clamp(MIN_LANE_BITS, MAX_LANE_BITS).next_power_of_two();
        Self { count, lane_bits, lanes: vec![0; (4 * lane_bits / 8) as usize] }
    }

    pub(super) fn insert(&mut self, quarters: [u32; 4]) {
        places(quarters, self.lane_bits).for_each(|(byte, bit)| self.lanes[byte as usize] |= bit);
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        [format!("{PRESENCE_FORMAT}1 {} {}\n", self.count, self.lane_bits).into_bytes(), self.lanes].concat()
    }
}

/// Reads four bytes of the bitmap. One that cannot be read rules nothing out.
pub(super) fn may_have(path: &Path, quarters: [u32; 4]) -> bool {
    let read = || {
        let (file, mut line) = (File::open(path)?, String::new());
        BufReader::new((&file).take(64)).read_line(&mut line)?;
        let lane_bits = line
            .strip_prefix(PRESENCE_FORMAT)
            .and_then(|rest| rest.strip_prefix("1 ")?.split_whitespace().nth(1)?.parse().ok());
        let lane_bits =
            lane_bits.filter(|bits| (1..=MAX_LANE_BITS).contains(bits)).ok_or(io::ErrorKind::InvalidData)?;
        places(quarters, lane_bits).try_fold(true, |is_set, (offset, bit)| {
            let mut byte = [0];
            file.read_exact_at(&mut byte, line.len() as u64 + offset)?;
            io::Result::Ok(is_set && byte[0] & bit != 0)
        })
    };
    read().unwrap_or(true)
}
