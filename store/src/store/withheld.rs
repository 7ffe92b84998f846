//! Articles that a notice has removed, and that come back if it ceases to count.

use std::sync::Arc;

use compeer_protocol::{Article, Edition, Key, Scope};

use super::{arrival::Arrival, state::Store};
use crate::{
    archive::record::Origin,
    base::{
        error::{Error, Result},
        position::Seq,
    },
    index::{
        kv::Order,
        rows::{decode, key},
    },
};

impl Store {
    /// The articles whose only tombstone is a notice's.
    pub fn withheld(&self) -> Result<Vec<Key>> {
        let index = self.index.read();
        let rows = index.kv.range(&key::withheld([0; 16].into()), &key::withheld([0xff; 16].into()), Order::Up);
        rows.map(|row| decode(&row?.1)).collect()
    }

    /// The copy that was held of one of them. Committing it undoes the removal, and draws new numbers.
    pub fn withheld_copy(&self, key: Key) -> Result<Option<Arrival>> {
        let Some((_, Some(seq))) = self.index.read().get::<(Key, Option<Seq>)>(&key::withheld(key.short()))? else {
            return Ok(None);
        };
        let record = match self.archive.read(seq) {
            Err(Error::Damaged(_)) => return Ok(None),
            record => record?,
        };
        // Its news has gone out once already.
        let origin = Origin { live: false, ..record.header.origin };
        let may_list = Arc::new(Scope::of(Edition::Raw));
        let mut copy = Article::parse(record.article).ok().map(|article| Arrival::new(article, origin, may_list));
        copy.iter_mut().for_each(|copy| copy.is_restored = true);
        Ok(copy)
    }
}
