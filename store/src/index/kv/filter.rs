//! A Bloom filter that is read where it lies in a run, and that keeps all bits of one key in one 64-bit word.
//!
//! So a lookup touches one place in memory for each run.

use xxhash_rust::xxh3::xxh3_64;

/// With this many bits for each key, about one in 85 absent keys passes.
pub(super) const FINE_FILTER_BITS: usize = 12;
/// With this many, about one in 27 passes.
pub(super) const COARSE_FILTER_BITS: usize = 8;
const BITS_SET_PER_KEY: u32 = 5;

/// A key's hash, which is worked out once for the filters of all runs.
#[derive(Clone, Copy)]
pub(super) struct KeyHash(u64);

impl KeyHash {
    pub(super) fn of(key: &[u8]) -> Self {
        Self(xxh3_64(key))
    }

    /// The high bits of the hash choose the word.
    fn word_among(self, words: usize) -> usize {
        ((u128::from(self.0) * words as u128) >> 64) as usize
    }

    /// The low bits of the hash choose the bits in that word.
    fn bits(self) -> u64 {
        (0..BITS_SET_PER_KEY).fold(0, |bits, index| bits | 1 << (self.0 >> (6 * index) & 63))
    }
}

/// Makes the filter of these keys.
pub(super) fn filter_of(hashes: &[KeyHash], bits_per_key: usize) -> Vec<u8> {
    let mut words = vec![0u64; (hashes.len() * bits_per_key).div_ceil(64)];
    let count = words.len();
    for hash in hashes {
        words[hash.word_among(count)] |= hash.bits();
    }
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

/// Gives false only if the key was never added. An empty filter lets every key pass.
#[inline]
pub(super) fn may_contain(filter: &[u8], hash: KeyHash) -> bool {
    let (words, _) = filter.as_chunks::<8>();
    let Some(&word) = words.get(hash.word_among(words.len())) else { return true };
    u64::from_le_bytes(word) & hash.bits() == hash.bits()
}
