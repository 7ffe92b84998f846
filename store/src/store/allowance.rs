//! The state by which a store stays within a size. `size_limit.rs` has the rules.

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::Instant,
};

use parking_lot::Mutex;

pub(crate) struct Allowance {
    /// The most bytes that the data directory may take, which is `u64::MAX` if there is no limit.
    pub(super) limit: AtomicU64,
    /// The most bytes that one merge of an index's files may write.
    pub(crate) merge_bytes: Arc<AtomicU64>,
    /// When the data directory was last measured, and its size then plus all that has been let in since.
    pub(super) estimate: Mutex<Option<(Instant, u64)>>,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { limit: u64::MAX.into(), merge_bytes: Arc::new(u64::MAX.into()), estimate: Mutex::default() }
    }
}
