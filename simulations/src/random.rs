//! The random numbers of a run, which all follow from its seed.

pub(crate) type Random = rand::rngs::Xoshiro256PlusPlus;

/// Returns the generator for one purpose. Each purpose has its own, so that every strategy meets the same articles and
/// faults, however many numbers its network draws.
pub(crate) fn random_for(purpose: &str, seed: u64) -> Random {
    rand::SeedableRng::from_seed(blake3::derive_key(purpose, &seed.to_be_bytes()))
}
