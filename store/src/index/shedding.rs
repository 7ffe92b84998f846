//! Gives up articles and outlines that other members keep, and remembers their numbers for when they return.

use compeer_protocol::{Edition, ShortKey};

use super::{
    articles::Index,
    pyramid::Gathered,
    rows::Held,
    tables::{EXPIRED_RECORDS, SHED, UNDONE},
};
use crate::{
    archive::{event::ShedArticle, record::Numbers},
    base::error::Result,
};

impl Index {
    pub(crate) fn outline(&self, key: ShortKey) -> Result<Option<Held>> {
        if self.progress.outlines == 0 { Ok(None) } else { Ok(self.held(key)?.filter(Held::is_outline)) }
    }

    pub(super) fn shed(&mut self, articles: &[ShedArticle], gathered: &mut Gathered) -> Result<()> {
        for ShedArticle { key, entries } in articles {
            if let Some(held) = self.held(*key)? {
                EXPIRED_RECORDS.put(&mut self.kv, held.seq, &());
                self.take_out(self.full_key(&held)?, &held, gathered)?;
                // The article may be wanted again, so nothing that was settled with a member holds any longer.
                self.progress.forgettings += u64::from(!held.is_outline());
            } else {
                for (_, numbers) in entries {
                    self.retire(numbers);
                }
            }
            self.remember_numbers(*key, entries);
            self.forget_loss(*key)?;
            if self.was_undone(*key)? {
                UNDONE.delete(&mut self.kv, *key);
            }
        }
        Ok(())
    }

    pub(super) fn remember_numbers(&mut self, key: ShortKey, entries: &[(Edition, Numbers)]) {
        let by_id = entries.iter().map(|(edition, numbers)| (*edition, self.spend(numbers))).collect();
        SHED.put(&mut self.kv, key, &by_id);
        self.progress.has_shed = true;
    }

    /// Whether an article, or its outline, has ever been shed.
    pub(crate) fn was_shed(&self, key: ShortKey) -> Result<bool> {
        Ok(self.progress.has_shed && SHED.has(&self.kv, key)?)
    }

    pub(crate) fn was_undone(&self, key: ShortKey) -> Result<bool> {
        UNDONE.has(&self.kv, key)
    }

    /// The numbers that an article had when it was last shed, each set with the narrowest edition that had them.
    pub(crate) fn old_numbers(&self, key: ShortKey) -> Result<Option<Vec<(Edition, Numbers)>>> {
        if !self.progress.has_shed {
            return Ok(None);
        }
        let named = |(edition, numbers): (Edition, Vec<_>)| {
            let numbers =
                numbers.into_iter().filter_map(|(id, number)| Some((self.groups.find(id)?.name.clone(), number)));
            (edition, Numbers(numbers.collect()))
        };
        let entries = SHED.get(&self.kv, key)?.filter(|entries| !entries.is_empty());
        Ok(entries.map(|entries| entries.into_iter().map(named).collect()))
    }
}
