//! Lets many stores in memory keep the same bytes once.

use std::collections::HashSet;

use byteview::ByteView;
use parking_lot::Mutex;

/// A set of byte strings that are shared. Nothing is ever removed from it.
#[derive(Default)]
pub(crate) struct Pool(Mutex<HashSet<ByteView>>);

impl Pool {
    /// Gives the pool's copy of `bytes`, and adds one if there is none.
    pub(crate) fn share(&self, bytes: &[u8]) -> ByteView {
        let mut shared = self.0.lock();
        if let Some(known) = shared.get(bytes) {
            return known.clone();
        }
        let slice = ByteView::from(bytes);
        shared.insert(slice.clone());
        slice
    }
}
