//! Articles that a notice has removed, and that come back if it ceases to count.

use std::sync::Arc;

use compeer_protocol::{Article, Edition, Key, Scope};

use super::{arrival::Arrival, state::Store};
use crate::{
    archive::record::{Kind, Origin},
    base::error::{Error, Result},
    index::tables::WITHHELD,
};

impl Store {
    /// The articles whose only tombstone is a notice's.
    pub fn withheld(&self) -> Result<Vec<Key>> {
        let index = self.index.read();
        WITHHELD.scan_all(&index.kv).map(|row| row.map(|(_, (key, _))| key)).collect()
    }

    /// The copy that was held of an article that a notice removed.
    /// Committing it undoes the removal, and draws new numbers.
    pub fn withheld_copy(&self, key: Key) -> Result<Option<Arrival>> {
        let Some((_, Some(seq))) = WITHHELD.get(&self.index.read().kv, key.short())? else {
            return Ok(None);
        };
        let record = match self.archive.read(seq) {
            Err(Error::Damaged(_)) => return Ok(None),
            record => record?,
        };
        if record.header.kind == Kind::Outline {
            return Ok(None);
        }
        let Ok(article) = Article::parse(record.article) else { return Ok(None) };
        // The article has gone out as news once already.
        let origin = Origin { live: false, ..record.header.origin };
        let mut copy = Arrival::new(article, origin, Arc::new(Scope::of(Edition::Raw)));
        copy.is_restored = true;
        Ok(Some(copy))
    }
}
