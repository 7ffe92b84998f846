//! Tells another member which articles a group has here, and gives their outlines.

use std::collections::BTreeSet;

use compeer_protocol::{
    Edition, GroupName, ShortKey,
    keeping::{Fingerprint, MonthEntries, Outline, Year},
    pyramid::Period,
};

use super::scoped::View;
use crate::{
    base::error::Result,
    index::{groups::GroupId, rows::Held},
};

/// A control message counts in the groups that it names, but readers do not find it there.
fn is_control_message(held: &Held) -> bool {
    !held.groups().eq(held.entries[0].numbers.iter().map(|&(group, _)| group))
}

impl View {
    /// Lists a group's articles by month, newest month first, until `limit` articles have been counted.
    /// A month whose fingerprint is among those `known` comes without its entries.
    pub fn month_entries(
        &self,
        group: &GroupName,
        years: &[Year],
        known: &[(Period, Fingerprint)],
        limit: u64,
    ) -> Result<Vec<MonthEntries>> {
        let lens = self.lens();
        let id = lens.id_of(group);
        drop(lens);
        let Some(id) = id else { return Ok(Vec::new()) };

        let mut months = Vec::new();
        let mut counted = 0;
        for year in BTreeSet::from_iter(years).into_iter().rev() {
            for month in (1..=12).rev().filter_map(|number| Period::from_code(year.period().code() | number << 5)) {
                if counted >= limit {
                    return Ok(months);
                }
                let Some((count, fingerprint)) = self.month_state(id, month)? else { continue };
                counted += count;
                let is_known = known.contains(&(month, fingerprint));
                let entries = if is_known { None } else { Some(self.entries_in(group, month)?) };
                months.push(MonthEntries { month, fingerprint, entries });
            }
        }
        Ok(months)
    }

    /// How many articles a group has in a month, and their fingerprint, unless it has none.
    fn month_state(&self, group: GroupId, month: Period) -> Result<Option<(u64, Fingerprint)>> {
        let lens = self.lens();
        let tallies = lens.index.tallies_in_month(month, group)?.articles;
        let by_edition = Edition::ALL.map(|edition| tallies.within(edition.min(lens.scope.edition)));
        let count = tallies.within(lens.scope.edition).count;
        Ok(if count == 0 { None } else { Some((count, Fingerprint::of(&by_edition))) })
    }

    fn entries_in(&self, group: &GroupName, month: Period) -> Result<Vec<(ShortKey, Edition)>> {
        let mut articles = Vec::new();
        for key in self.keys_in(group, month)? {
            if let Some(held) = self.lens().held(key)?.filter(|held| !is_control_message(held)) {
                articles.push((held.day, held.arrival(), key, held.edition));
            }
        }
        articles.sort_unstable();
        Ok(articles.into_iter().map(|(.., key, edition)| (key, edition)).collect())
    }

    /// The outline of the article with that key, unless it is a control message. It names only groups that are in view.
    pub fn outline_of(&self, key: ShortKey) -> Result<Option<Outline>> {
        let lens = self.lens();
        let Some(held) = lens.held(key)?.filter(|held| !is_control_message(held)) else { return Ok(None) };
        let groups = held.groups().filter(|&id| lens.has_group(id)).map(|id| lens.index.groups.get(id).name.clone());
        let stored = lens.index.overview(&held, None)?;
        Ok(Some(Outline::new(&stored.decode()?, groups.collect(), held.day, held.edition)))
    }
}
