//! The groups that the federation has in each shard, with about how many articles. It is kept in memory only.

use std::collections::BTreeMap;

use compeer_protocol::{
    Edition, GroupName, Scope,
    keeping::{Band, GroupYear, Shard, Year},
};

/// The most pairs of a group and a year that are remembered. All of text Usenet has under half as many.
const MAX_GROUP_YEARS: usize = 4_000_000;
const MAX_GROUPS: usize = 500_000;

/// A group's number of articles in Cur, Pur and Raw.
type Counts = [u32; 3];

#[derive(Default)]
pub(crate) struct Catalogue {
    bands: BTreeMap<Band, BTreeMap<GroupName, Vec<(Year, Counts)>>>,
    groups: usize,
    group_years: usize,
}

impl Catalogue {
    /// Takes what a member has of a group in a year. Unless that is all there is, a higher count stays.
    pub(crate) fn note(&mut self, cell: &GroupYear, is_all: bool) {
        let [cur, pur] = cell.narrower;
        let counts = [cur, pur, cell.tally.count].map(|count| count.try_into().unwrap_or(u32::MAX));
        let band = self.bands.entry(Band::of(&cell.group)).or_default();
        if !band.contains_key(&cell.group) && self.groups < MAX_GROUPS {
            band.insert(cell.group.clone(), Vec::new());
            self.groups += 1;
        }
        let Some(years) = band.get_mut(&cell.group) else { return };
        match years.iter_mut().find(|(year, _)| *year == cell.year) {
            Some((_, known)) if is_all || known[2] < counts[2] => *known = counts,
            None if self.group_years < MAX_GROUP_YEARS => {
                years.push((cell.year, counts));
                self.group_years += 1;
            }
            _ => {}
        }
    }

    /// The groups of a shard, each with its counts.
    pub(crate) fn groups_in(&self, shard: Shard) -> impl Iterator<Item = (&GroupName, Counts)> {
        let groups = self.bands.get(&shard.band).into_iter().flatten();
        groups.filter_map(move |(name, years)| Some((name, years.iter().find(|(year, _)| *year == shard.year)?.1)))
    }

    /// About how many articles a group has in an edition, over all years.
    pub(crate) fn count(&self, group: &GroupName, edition: Edition) -> u32 {
        let years = self.bands.get(&Band::of(group)).and_then(|band| band.get(group));
        years.into_iter().flatten().map(|(_, counts)| counts[edition as usize]).fold(0, u32::saturating_add)
    }

    /// Whether a scope has all of a shard that this node can see, which is all within `granted`.
    pub(crate) fn covers(&self, scope: &Scope, shard: Shard, granted: &Scope) -> bool {
        if scope.edition < granted.edition || !shard.year.is_within(scope) {
            return false;
        }
        if scope.groups.iter().all(|wildmat| granted.groups.contains(wildmat)) {
            return true;
        }
        let mut groups = self.groups_in(shard).peekable();
        groups.peek().is_some() && groups.all(|(name, _)| scope.has_group(name))
    }

    /// The share of a shard's articles that are in a scope's groups and edition, from 0 to 1.
    pub(crate) fn share_within(&self, scope: &Scope, shard: Shard) -> f64 {
        let mut within = 0.0;
        let mut all = 0.0;
        for (name, counts) in self.groups_in(shard) {
            within += if scope.has_group(name) { f64::from(counts[scope.edition as usize]) } else { 0.0 };
            all += f64::from(counts[Edition::Raw as usize]);
        }
        if all > 0.0 { within / all } else { 0.0 }
    }
}
