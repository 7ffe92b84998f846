//! Copies of one article that differ in substance.

use compeer_protocol::{
    ContentPrefix, ShortKey,
    article::{Head, Lock},
};

use crate::{
    base::error::{Error, Result},
    index::{rows::Known, tables::COPIES},
    store::state::Store,
    view::scoped::Stored,
};

/// One of an article's copies.
#[derive(Debug)]
pub struct Variant {
    /// The hash that tells this copy from the others.
    pub content: ContentPrefix,
    /// Whether this copy is the one that readers get.
    pub is_served: bool,
    /// The copy's text.
    pub stored: Stored,
}

impl Store {
    /// The distinct copies that can be read of an article that is held or damaged, oldest first.
    pub fn variants(&self, key: ShortKey) -> Result<Vec<Variant>> {
        let (mut copies, served) = {
            let index = self.index.read();
            match index.known(key)? {
                Some(Known::Held(held)) => (index.copies(key)?, Some((held.seq, held.content))),
                Some(_) => (Vec::new(), None),
                None => (index.copies(key)?, None),
            }
        };
        copies.extend(served);
        copies.sort_unstable();
        let mut variants: Vec<Variant> = Vec::new();
        for (seq, content) in copies {
            let is_served = served.is_some_and(|served| served.1 == content);
            if variants.iter().any(|other| other.content == content) {
                continue;
            }
            let stored = match self.read(seq) {
                Err(Error::Damaged(_)) => continue,
                stored => stored?,
            };
            let locks = Lock::all_on(&Head::parse(&stored.bytes));
            if is_served || !self.index.read().is_cancelled(key, content, &locks)? {
                variants.push(Variant { content, is_served, stored });
            }
        }
        Ok(variants)
    }

    /// Up to `limit` articles that have had more than one copy, by key.
    pub fn with_variants(&self, limit: usize) -> Result<Vec<ShortKey>> {
        let index = self.index.read();
        let mut keys = Vec::new();
        for row in COPIES.scan_all(&index.kv) {
            let ((key, _), _) = row?;
            if keys.last() == Some(&key) || matches!(index.known(key)?, Some(Known::Removed | Known::Cancelled)) {
                continue;
            }
            if keys.len() == limit {
                break;
            }
            keys.push(key);
        }
        Ok(keys)
    }
}
