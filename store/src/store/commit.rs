//! Commits a batch of articles: plans it, appends it to the archive, and indexes it.

use compeer_protocol::{GroupName, Time};

use super::{
    arrival::{Arrival, Outcome},
    plan::Plan,
    state::{Store, Writer},
};
use crate::{
    archive::event::{Event, Listing},
    base::error::Result,
};

impl Store {
    /// Stores what is new, in order, with one `fsync`. Nothing is shown, or returned, before it is durable.
    ///
    /// The time that it records is `now`, unless an earlier article has a later one.
    pub fn commit(&self, arrivals: &[Arrival], now: Time) -> Result<Vec<Outcome>> {
        let writer = &mut *self.writer.lock();
        self.prepare(writer)?;
        self.take_room_for(arrivals)?;
        self.shed_outlines_of(writer, arrivals, now)?;
        let now = self.index.read().progress.stamp(now);
        let plan = Plan::new(&self.index.read(), arrivals, self.archive.last_seq().next(), now)?;
        let listed = |&name: &&GroupName| Event::Group { name: name.clone(), listing: Some(Listing::default()) };
        self.journal(writer, plan.groups_to_list.iter().map(listed).collect(), now)?;
        if !plan.records.is_empty() {
            let records = plan.records.iter().map(|(header, arrival)| (header, arrival.article(), &arrival.digest));
            let texts: Vec<_> = records.clone().map(|(header, article, _)| (header, article)).collect();
            writer.append_and_index(|| self.archive.append(&texts), || self.index.write().apply_records(records))?;
        }
        for (arrival, &outcome) in arrivals.iter().zip(&plan.outcomes) {
            if outcome == Outcome::NoRoom {
                // If this copy was to succeed a cancelled text, it would otherwise be tried again after every cancel.
                self.index.write().close_vacancy(arrival.article().key().short()).ok();
            }
        }
        // The articles are durable, and their sender must hear that, so a failure from here on is only logged.
        if let Err(error) = self.journal(writer, plan.moves, now) {
            tracing::warn!("repaired articles will have new numbers in some editions: {error}");
        }
        Ok(plan.outcomes)
    }

    /// Sheds the outlines of articles that are about to be stored, so that those get the outlines' numbers.
    fn shed_outlines_of(&self, writer: &mut Writer, arrivals: &[Arrival], now: Time) -> Result<()> {
        if self.outline_count() == 0 {
            return Ok(());
        }
        let mut keys = Vec::new();
        for arrival in arrivals.iter().filter(|arrival| !arrival.is_outline()) {
            let key = arrival.article().key().short();
            if !self.knows(key)? {
                keys.push(key);
            }
        }
        self.journal(writer, self.shedding(keys, true)?.into_iter().collect(), now)
    }
}
