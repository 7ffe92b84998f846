//! Remembers where an article's text lies after the article has been taken out, for a purge that may follow.
//!
//! Expiry and shedding take out so many articles that they leave no such rows. What they do leave stands for
//! [`Remains::Untraced`].

use compeer_protocol::ShortKey;

use super::{
    articles::Index,
    numbering::numbers_with_overview,
    rows::{Held, Remains, Tombstone, Traces},
    tables::{REMAINS, TOMBSTONES},
};
use crate::base::error::Result;

/// A sender can post and cancel under one id without end, which must not make a row grow without end.
const MAX_TRACED_RECORDS: usize = 16;

impl Index {
    /// Notes the record and the numbers of a text that is no longer served.
    pub(super) fn note_remains(&mut self, held: &Held) -> Result<()> {
        let Remains::Traced(mut traces) = self.remains(held.key)? else { return Ok(()) };
        if traces.records.len() >= MAX_TRACED_RECORDS {
            self.lose_trace(held.key);
        } else {
            traces.records.push(held.seq);
            traces.numbers.extend(numbers_with_overview(&held.entries[0]));
            REMAINS.put(&mut self.kv, held.key, &Remains::Traced(traces));
        }
        Ok(())
    }

    pub(super) fn lose_trace(&mut self, key: ShortKey) {
        REMAINS.put(&mut self.kv, key, &Remains::Untraced);
    }

    /// Call this before an article's tombstone is replaced, since that may be all that tells of its expiry.
    pub(super) fn remember_any_expiry(&mut self, key: ShortKey) -> Result<()> {
        if matches!(self.remains(key)?, Remains::Untraced) {
            self.lose_trace(key);
        }
        Ok(())
    }

    fn remains(&self, key: ShortKey) -> Result<Remains> {
        if matches!(TOMBSTONES.get(&self.kv, key)?, Some(Tombstone::Expired(_))) || self.was_shed(key)? {
            return Ok(Remains::Untraced);
        }
        Ok(REMAINS.get(&self.kv, key)?.unwrap_or(Remains::Traced(Traces::default())))
    }

    /// All the records and numbers of an article that is not held, unless the index may have lost track of some.
    pub(crate) fn traces(&self, key: ShortKey) -> Result<Option<Traces>> {
        let Remains::Traced(mut traces) = self.remains(key)? else { return Ok(None) };
        traces.records.extend(self.copies(key)?.into_iter().map(|(seq, _)| seq));
        Ok(Some(traces))
    }
}
