//! Finds a key among sorted keys by starting from a guess.
//!
//! In a large map, each step of a search waits for memory that the processor has not cached. Most keys are hashes or
//! serial numbers, which are spread evenly. So a guess from the key's value is close, and the steps after it stay nearby.

use super::block::common_prefix;

/// How far along the way from `lowest` to `highest` a key is, from 0 to 1.
pub(super) fn fraction_between(lowest: &[u8], key: &[u8], highest: &[u8]) -> f64 {
    let shared = common_prefix(lowest, highest);
    let [lowest, key, highest] = [lowest, key, highest].map(|key| leading_number(key.iter().skip(shared)));
    key.saturating_sub(lowest) as f64 / highest.saturating_sub(lowest).max(1) as f64
}

/// The first eight bytes as a number. Bytes that are lacking count as zero.
fn leading_number<'a>(bytes: impl Iterator<Item = &'a u8>) -> u64 {
    let mut padded = [0; 8];
    for (place, &byte) in padded.iter_mut().zip(bytes) {
        *place = byte;
    }
    u64::from_be_bytes(padded)
}

/// The first of `count` positions that is not below what is sought, or `count` if there is none. It goes from the guess
/// in ever longer strides, so the worst guess takes about twice as many steps as a binary search.
pub(crate) fn first_not_below(count: usize, guess: usize, is_below: impl Fn(usize) -> bool) -> usize {
    let mut low = 0;
    let mut high = count;
    let mut probe = guess.min(count.saturating_sub(1));
    let mut stride = 1;
    while (low..high).contains(&probe) {
        if is_below(probe) {
            low = probe + 1;
            probe += stride;
        } else {
            high = probe;
            probe = probe.saturating_sub(stride);
        }
        stride *= 2;
    }
    while low < high {
        let middle = low.midpoint(high);
        if is_below(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn any_guess_finds_the_place_and_a_close_one_takes_few_steps() {
        for count in 0..70 {
            for (sought, guess) in (0..=count).flat_map(|sought| (0..count + 2).map(move |guess| (sought, guess))) {
                let steps = Cell::new(0);
                let is_below = |position| {
                    assert!(position < count);
                    steps.set(steps.get() + 1);
                    position < sought
                };
                assert_eq!(first_not_below(count, guess, is_below), sought);
                assert!(steps.get() <= 2 * (guess.abs_diff(sought) + 1).ilog2() + 3, "{count} {sought} {guess}");
            }
        }
    }

    #[test]
    fn the_guess_goes_by_the_bytes_after_those_that_all_keys_share() {
        let key = |last: u8| [&[7; 20][..], &[last]].concat();
        assert_eq!(fraction_between(&key(100), &key(125), &key(200)), 0.25);
        assert_eq!(fraction_between(&key(100), &key(100), &key(100)), 0.0);
    }
}
