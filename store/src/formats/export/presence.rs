//! A `.pyr` file: a bitmap of which ids may be present, in four lanes, one for each quarter of an id's MD5.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::FileExt,
    path::Path,
};

use crate::formats::signatures::PRESENCE_FORMAT;

/// This many bits for each id fill at most 22% of a lane, so that 1 absent id in 400 passes all four lanes.
const BITS_PER_ID: u64 = 4;
const MIN_LANE_BITS: u64 = 64;
/// A quarter of a hash can address no more bits than this.
const MAX_LANE_BITS: u64 = 1 << 32;

pub(super) struct Presence {
    count: u64,
    lane_bits: u64,
    lanes: Vec<u8>,
}

/// Gives an id's byte and bit in each lane. Folding a lane in half gives a valid lane of half the size.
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
        for (byte, bit) in places(quarters, self.lane_bits) {
            self.lanes[byte as usize] |= bit;
        }
    }

    pub(super) fn into_bytes(self) -> Vec<u8> {
        [format!("{PRESENCE_FORMAT}1 {} {}\n", self.count, self.lane_bits).into_bytes(), self.lanes].concat()
    }
}

/// Whether a bitmap file may have an id, which takes reading four of its bytes. An unreadable file rules nothing out.
pub(super) fn may_have(path: &Path, quarters: [u32; 4]) -> bool {
    has_all_bits(path, quarters).unwrap_or(true)
}

fn has_all_bits(path: &Path, quarters: [u32; 4]) -> io::Result<bool> {
    let file = File::open(path)?;
    let mut first_line = String::new();
    BufReader::new((&file).take(64)).read_line(&mut first_line)?;
    let lane_bits = lane_bits_in(&first_line).ok_or(io::ErrorKind::InvalidData)?;
    let mut are_all_set = true;
    for (offset, bit) in places(quarters, lane_bits) {
        let mut byte = [0];
        file.read_exact_at(&mut byte, first_line.len() as u64 + offset)?;
        are_all_set &= byte[0] & bit != 0;
    }
    Ok(are_all_set)
}

fn lane_bits_in(first_line: &str) -> Option<u64> {
    let fields = first_line.strip_prefix(PRESENCE_FORMAT)?.strip_prefix("1 ")?;
    let lane_bits = fields.split_whitespace().nth(1)?.parse().ok()?;
    (1..=MAX_LANE_BITS).contains(&lane_bits).then_some(lane_bits)
}
