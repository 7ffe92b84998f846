//! Lets many stores in memory keep the same bytes once.

use std::collections::HashSet;

use fjall::Slice;
use parking_lot::Mutex;

/// It forgets nothing.
#[derive(Default)]
pub(crate) struct Pool(Mutex<HashSet<Slice>>);

impl Pool {
    pub(crate) fn share(&self, bytes: &[u8]) -> Slice {
        let mut shared = self.0.lock();
        shared.get(bytes).cloned().unwrap_or_else(|| {
            let slice = Slice::from(bytes);
            shared.insert(slice.clone());
            slice
        })
    }
}
