//! Names the parts of the archive that no member in reach has.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use compeer_protocol::{
    GroupName, Scope,
    keeping::{Band, Shard, Year},
    mesh::NodeId,
};
use serde::{Deserialize, Serialize};

use super::{
    atlas::Atlas,
    holders::{Holders, Skipped},
    shared::Knowledge,
};

const MAX_GROUPS_NAMED: usize = 3;

/// The articles of one year that no member in reach has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// The year of the articles, which is 9999 for undated ones.
    pub year: Year,
    /// About how many articles there are.
    pub articles: u64,
    /// The groups that the articles may be in, as far as this node knows their names.
    pub groups: BTreeSet<GroupName>,
    /// The members that had the articles.
    pub members: BTreeSet<NodeId>,
}

/// The text names no member, so that any reader may be shown it.
impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.articles == 1 { "" } else { "s" };
        write!(f, "{}, about {} article{plural}", self.year, self.articles)?;
        let named: Vec<_> = self.groups.iter().take(MAX_GROUPS_NAMED).map(GroupName::as_str).collect();
        if !named.is_empty() {
            write!(f, " in {}", named.join(", "))?;
        }
        match self.groups.len() - named.len() {
            0 => Ok(()),
            more => write!(f, " and {more} more"),
        }
    }
}

impl Knowledge {
    /// The gaps in these shards that may have articles within a scope, if the skipped members are done without.
    pub(crate) fn gaps<'a>(
        &self,
        shards: impl IntoIterator<Item = (Shard, &'a Holders)>,
        skipped: &Skipped,
        scope: &Scope,
    ) -> Vec<Gap> {
        let listed = LazyCell::new(|| self.listed_by_band(scope));
        let mut gaps = BTreeMap::new();
        for (shard, holders) in shards.into_iter().filter(|(shard, _)| shard.year.overlaps(scope)) {
            let missing = holders.missing(skipped);
            if missing == 0 {
                continue;
            }
            let absent = holders
                .0
                .iter()
                .filter(|holder| !holder.is_covered && (!holder.is_here() || skipped.contains(&holder.node)));
            let mut groups: Vec<_> = if absent.clone().all(|holder| !holder.holding.groups.is_empty()) {
                absent.clone().flat_map(|holder| holder.holding.groups.iter()).map(|(group, _)| group.clone()).collect()
            } else {
                self.catalogue().groups_in(shard).map(|(group, _)| group.clone()).collect()
            };
            if groups.is_empty() {
                groups.extend(listed.get(&shard.band).into_iter().flatten().cloned());
            } else {
                groups.retain(|group| scope.has_group(group));
                if groups.is_empty() {
                    continue;
                }
            }
            let empty = || Gap { year: shard.year, articles: 0, groups: BTreeSet::new(), members: BTreeSet::new() };
            let gap = gaps.entry(shard.year).or_insert_with(empty);
            gap.articles += holders.without_doubles(missing);
            gap.groups.extend(groups);
            gap.members.extend(absent.map(|holder| holder.node));
        }
        gaps.into_values().map(|gap| Gap { articles: gap.articles.max(1), ..gap }).collect()
    }

    fn listed_by_band(&self, scope: &Scope) -> BTreeMap<Band, Vec<GroupName>> {
        let mut by_band = BTreeMap::<_, Vec<_>>::new();
        for group in self.site.store().view(scope.clone()).groups() {
            by_band.entry(Band::of(&group.name)).or_default().push(group.name);
        }
        by_band
    }
}

/// Words the gaps for a reader, together with the members of whose holdings nothing is known.
pub(crate) fn describe(gaps: &[Gap], atlas: &Atlas) -> Vec<String> {
    let mut lines: Vec<_> = gaps.iter().map(Gap::to_string).collect();
    match atlas.unheard.len() {
        0 => {}
        1 => lines.push("whatever 1 member keeps that has not answered yet".into()),
        count => lines.push(format!("whatever {count} members keep that have not answered yet")),
    }
    lines
}
