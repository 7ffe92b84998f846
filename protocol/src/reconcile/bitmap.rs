//! Presence bitmaps: Bloom filters of a cell's items.

use std::hash::{Hash, Hasher};

use bloomfilter::Bloom;
use serde::{Deserialize, Serialize};

use super::{error::Error, limits::MAX_ITEMS, salt::Salt};
use crate::pyramid::Item;

const MAX_HASHES: u8 = 16;
const MAX_BYTES: usize = 2 * MAX_ITEMS as usize;
/// The size of the header that the `bloomfilter` crate puts before the bits: version, length, number of hashes and
/// seed. The header is not sent, because it would double the size of a small bitmap.
const LIBRARY_HEADER_BYTES: usize = 1 + 8 + 4 + 32;

/// The first byte of the `bloomfilter` crate's header.
const LIBRARY_FORMAT_VERSION: u8 = 1;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bitmap {
    /// The filter's seed is made from this number and the exchange's salt. Each try at a cell uses another round, so
    /// that it has other false positives.
    pub(super) round: u8,
    hashes: u8,
    #[serde(with = "serde_bytes")]
    bits: Vec<u8>,
}

/// An item that is hashed as plain bytes, so that all platforms get the same hash.
struct Hashed(Item);

impl Hash for Hashed {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(self.0.key.as_bytes());
        state.write(&self.0.weight.to_be_bytes());
    }
}

impl Bitmap {
    pub(super) fn of(items: &[Item], bits_per_item: usize, salt: Salt, round: u8) -> Result<Self, Error> {
        let length = (items.len() * bits_per_item).div_ceil(8).clamp(1, MAX_BYTES);
        // A Bloom filter has the fewest false positives with ln 2, or about 0.7, hashes for each bit per item.
        let hashes = (bits_per_item * 7 / 10).clamp(1, MAX_HASHES.into()) as u8;
        let mut bloom = Self { round, hashes, bits: vec![0; length] }.to_bloom(salt)?;
        for &item in items {
            bloom.set(&Hashed(item));
        }
        Ok(Self { round, hashes, bits: bloom.into_bytes().split_off(LIBRARY_HEADER_BYTES) })
    }

    /// Returns a function that is true for every item in the bitmap, and by chance for a few others.
    pub(super) fn filter(&self, salt: Salt) -> Result<impl Fn(&Item) -> bool + use<>, Error> {
        let bloom = self.to_bloom(salt)?;
        Ok(move |item: &Item| bloom.check(&Hashed(*item)))
    }

    fn to_bloom(&self, salt: Salt) -> Result<Bloom<Hashed>, Error> {
        let malformed = Error::PeerMisbehaved("a malformed bitmap");
        if !(1..=MAX_BYTES).contains(&self.bits.len()) || !(1..=MAX_HASHES).contains(&self.hashes) {
            return Err(malformed);
        }
        let seed = blake3::Hasher::new().update(&salt.0).update(&[self.round]).finalize();
        let length = (self.bits.len() as u64).to_le_bytes();
        let hashes = u32::from(self.hashes).to_le_bytes();
        let with_header = [&[LIBRARY_FORMAT_VERSION], &length[..], &hashes, seed.as_bytes(), &self.bits].concat();
        Bloom::from_bytes(with_header).or(Err(malformed))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SALT: Salt = Salt(*b"saltsalt");

    #[test]
    fn the_bits_are_fixed() {
        let items = [1, 2, 3].map(|n| Item { key: [n; 16].into(), weight: n.into() });
        let bitmap = Bitmap::of(&items, 10, SALT, 0).unwrap();
        assert_eq!(bitmap, Bitmap { round: 0, hashes: 7, bits: vec![45, 213, 196, 154] });
        assert!(items.iter().all(bitmap.filter(SALT).unwrap()));
    }

    #[test]
    fn malformed_bitmaps_are_refused() {
        for (hashes, length) in [(7, 0), (0, 4), (200, 4), (7, MAX_BYTES + 1)] {
            assert!(Bitmap { round: 0, hashes, bits: vec![0; length] }.filter(SALT).is_err());
        }
    }
}
