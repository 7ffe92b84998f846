//! Lets a cache be bounded by the bytes that it holds.

use std::sync::Arc;

use quick_cache::Weighter;

#[derive(Clone)]
pub(super) struct ByLength;

impl<K> Weighter<K, Arc<Vec<u8>>> for ByLength {
    fn weight(&self, _: &K, bytes: &Arc<Vec<u8>>) -> u64 {
        bytes.capacity() as u64
    }
}
