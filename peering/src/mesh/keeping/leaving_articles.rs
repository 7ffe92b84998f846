//! The articles that this node is about to shed, for which it gives no proof.
//!
//! A node marks its articles before it asks for proofs, and a prover looks for marks before it reads. So of several
//! members that shed an article, the last to mark it has its proofs only from members that keep it.

use std::collections::HashSet;

use compeer_protocol::ShortKey;
use parking_lot::Mutex;

#[derive(Default)]
pub(crate) struct LeavingArticles(Mutex<HashSet<ShortKey>>);

/// The marks last until this is dropped, which must not be before the articles are shed.
pub(crate) struct Marks<'a>(&'a LeavingArticles);

impl LeavingArticles {
    /// Only one task may mark articles, and only one batch at a time.
    pub(crate) fn mark(&self, keys: impl IntoIterator<Item = ShortKey>) -> Marks<'_> {
        self.0.lock().extend(keys);
        Marks(self)
    }

    pub(crate) fn has(&self, key: ShortKey) -> bool {
        self.0.lock().contains(&key)
    }
}

impl Drop for Marks<'_> {
    fn drop(&mut self) {
        self.0.0.lock().clear();
    }
}
