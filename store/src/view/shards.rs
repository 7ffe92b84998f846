//! What a view has of each shard, and of each group within a shard. The scope's dates are not heeded here.

use std::collections::{BTreeMap, BTreeSet};

use compeer_protocol::{
    Edition, GroupName, ShortKey,
    keeping::{Band, Fingerprint, GroupYear, Holding, Shard, Year},
    pyramid::Tally,
};

use super::scoped::{Found, View};
use crate::{
    base::error::Result,
    index::{
        cell_rows::{ByEdition, ShardRow},
        groups::Status,
        pyramid::of_all_groups,
        tables::{GROUP_YEARS, SHARDS},
    },
    store::state::Store,
};

impl Store {
    /// What the whole store holds of each shard. No holding is assigned, or names its groups.
    pub fn holdings(&self) -> Result<BTreeMap<Shard, Holding>> {
        let mut holdings = BTreeMap::new();
        for row in SHARDS.scan_all(&self.index.read().kv) {
            let ((year, band), ShardRow { tallies, firsts, bytes }) = row?;
            let Ok(year) = Year::try_from(year as u16) else { continue };
            let (tally, narrower) = within(tallies.articles, Edition::Raw);
            let excess = Tally::from(tallies.copies.within(Edition::Raw));
            let holding = Holding {
                tally,
                narrower,
                texts: Fingerprint::of(&excess),
                variants: excess.count,
                firsts: firsts as u64,
                bytes: bytes as u64,
                ..Holding::default()
            };
            holdings.insert(Shard { year, band: Band(band) }, holding);
        }
        Ok(holdings)
    }
}

/// The tally of an edition, and how many of its articles are in Cur and in Pur.
fn within(tallies: ByEdition<Tally>, edition: Edition) -> (Tally, [u64; 2]) {
    (tallies.within(edition), [Edition::Cur, Edition::Pur].map(|narrower| tallies.within(narrower.min(edition)).count))
}

impl View {
    /// What the view has of each group in these shards.
    pub fn groups_in_shards(&self, shards: impl IntoIterator<Item = Shard>) -> Result<Vec<GroupYear>> {
        let mut bands_by_year = BTreeMap::<Year, BTreeSet<Band>>::new();
        for shard in shards {
            bands_by_year.entry(shard.year).or_default().insert(shard.band);
        }
        let mut groups = Vec::new();
        for (year, bands) in bands_by_year {
            let code = year.period().code();
            let keys = of_all_groups(code..=code);
            for page in self.pages(&GROUP_YEARS, keys, |lens, (_, id), tallies| {
                let state = lens.index.groups.get(id);
                let (tally, narrower) = within(tallies.articles, lens.scope.edition);
                if tally.count == 0 || !bands.contains(&state.band) || !lens.has_group(id) {
                    return Ok(None);
                }
                let is_listed = matches!(state.status, Status::Listed { .. });
                Ok(Some(GroupYear { group: state.name.clone(), year, tally, narrower, is_listed }))
            }) {
                groups.extend(page?);
            }
        }
        Ok(groups)
    }

    /// The article with that key, with those of the groups that it is posted to that are in view.
    pub fn find_with_groups(&self, key: ShortKey) -> Result<Option<(Found, Vec<GroupName>)>> {
        let lens = self.lens();
        let Some(held) = lens.held(key)? else { return Ok(None) };
        let groups = held.groups().filter(|&id| lens.has_group(id)).map(|id| lens.index.groups.get(id).name.clone());
        Ok(Some((Found::of(&held), groups.collect())))
    }
}
