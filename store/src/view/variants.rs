//! Copies of one article that differ in substance.

use compeer_protocol::{
    ContentPrefix, ShortKey,
    article::{Head, Lock},
};

use crate::{
    base::{
        error::{Error, Result},
        position::Seq,
    },
    index::{
        rows::Known,
        tables::{CHOICES, COPIES},
    },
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

/// Whether a store has the copy that a key stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CopyFate {
    /// The store has the copy, as the served one or as a variant.
    Held,
    /// The store has the article, but only in other copies.
    Lacking,
    /// The store does not hold the article.
    WithoutArticle,
}

impl Store {
    /// Whether the store has the copy with that [key](ShortKey::of_copy).
    pub fn fate_of_copy(&self, copy: ShortKey) -> Result<CopyFate> {
        Ok(match self.index.read().held_for_copy(copy)? {
            Some(held) if held.copy_keys().any(|key| key == copy) => CopyFate::Held,
            Some(_) => CopyFate::Lacking,
            None => CopyFate::WithoutArticle,
        })
    }

    /// The copy of an article that the operator has last preferred.
    pub fn preferred_copy(&self, key: ShortKey) -> Result<Option<ContentPrefix>> {
        CHOICES.get(&self.index.read().kv, key)
    }

    /// The distinct copies that can be read of an article that is held or damaged, oldest first.
    pub fn variants(&self, key: ShortKey) -> Result<Vec<Variant>> {
        self.variants_where(key, |_| true)
    }

    pub(crate) fn variants_where(
        &self,
        key: ShortKey,
        is_wanted: impl Fn(ContentPrefix) -> bool,
    ) -> Result<Vec<Variant>> {
        let (mut copies, served) = {
            let index = self.index.read();
            match index.known(key)? {
                Some(Known::Held(held)) => (index.copies(key)?, Some((held.seq, held.content))),
                Some(_) => (Vec::new(), None),
                None => (index.copies(key)?, None),
            }
        };
        copies.extend(served);
        copies.retain(|&(_, content)| is_wanted(content));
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
        self.with_variants_after(None, limit)
    }

    /// Does what [`with_variants`](Self::with_variants) does, starting after a key.
    pub fn with_variants_after(&self, after: Option<ShortKey>, limit: usize) -> Result<Vec<ShortKey>> {
        let first = after.map_or(([0; 16].into(), Seq(0)), |key| (key, Seq(u64::MAX)));
        let index = self.index.read();
        let mut keys = Vec::new();
        for row in COPIES.scan(&index.kv, first..=([u8::MAX; 16].into(), Seq(u64::MAX))) {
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
