//! Who holds what, by group and year.

use std::collections::{BTreeMap, HashMap};

use compeer_protocol::{
    GroupName, Scope, ShortKey,
    mesh::{NodeId, Purpose, Response},
    pyramid::{Period, Tally},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{
    Mesh,
    error::{MeshError, OUT_OF_TURN, Result},
    sync::AT_ONCE,
};
use crate::base::host::block_in_place;

/// From one member: cells, or keys of one cell.
const MAX_LISTED: usize = 4_000_000;
const CELLS_AT_ONCE: usize = 4;

/// What the federation holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Coverage {
    /// By group, then year.
    pub cells: Vec<CoverageCell>,
    /// Members that answered.
    pub reached: u64,
    /// Each other, with its reason.
    pub unreached: Vec<String>,
}

/// One group in one year.
#[derive(Debug, Serialize, Deserialize)]
pub struct CoverageCell {
    /// Which.
    pub group: GroupName,
    /// None for undated articles.
    pub year: Option<u32>,
    /// Articles here.
    pub held: u64,
    /// Articles at each member that has any.
    pub members: BTreeMap<NodeId, u64>,
    /// Distinct articles at all of them, and here.
    pub total: u64,
    /// Those of which there is only one copy.
    pub single: u64,
}

impl Mesh {
    /// Asks every member in reach, as far as this node may see.
    pub async fn coverage(&self, scope: &Scope) -> Result<Coverage> {
        let (own, scope) = (self.federation.identity().id(), scope.intersect(&self.federation.roster().own().scope()));
        let mut tallies = BTreeMap::<_, BTreeMap<NodeId, Tally>>::new();
        let mut add = |node, cells: Vec<(GroupName, Period, Tally)>| {
            let cells = cells.into_iter().filter(|(group, _, tally)| tally.count > 0 && scope.has_group(group));
            cells.for_each(|(group, year, tally)| _ = tallies.entry((group, year)).or_default().insert(node, tally));
        };
        add(own, block_in_place(|| self.site.store().view(scope.clone()).group_years())?);
        let (mut reached, mut unreached) = (0, Vec::new());
        let ask = |node| {
            let cells = |response| if let Response::Cells(cells) = response { Some(cells) } else { None };
            let purpose = Purpose::Coverage(scope.clone());
            async move { (node, self.list(node, purpose, cells).await) }
        };
        let mut answers =
            stream::iter(self.meet_all().await?.sort_out(&mut unreached)).map(ask).buffer_unordered(AT_ONCE);
        while let Some((node, answer)) = answers.next().await {
            match answer {
                Ok(cells) => {
                    add(node, cells);
                    reached += 1;
                }
                Err(error) => unreached.push(self.excuse(node, &error)),
            }
        }
        let cells =
            stream::iter(tallies).map(|((group, year), holders)| self.count_copies(&scope, group, year, holders));
        Ok(Coverage { cells: cells.buffered(CELLS_AT_ONCE).try_collect().await?, reached, unreached })
    }

    /// Holders with equal tallies hold the same, so keys are needed only from one of each kind, and only if there are several.
    async fn count_copies(
        &self,
        scope: &Scope,
        group: GroupName,
        year: Period,
        mut holders: BTreeMap<NodeId, Tally>,
    ) -> Result<CoverageCell> {
        let own = self.federation.identity().id();
        let mut kinds: Vec<(Tally, NodeId, u64)> = Vec::new();
        for (&node, &tally) in
            holders.get_key_value(&own).into_iter().chain(holders.iter().filter(|(node, _)| **node != own))
        {
            match kinds.iter_mut().find(|kind| kind.0 == tally) {
                Some(kind) => kind.2 += 1,
                None => kinds.push((tally, node, 1)),
            }
        }
        let (total, single) = if let [(tally, _, copies)] = kinds[..] {
            (tally.count, if copies == 1 { tally.count } else { 0 })
        } else {
            let mut copies = HashMap::<ShortKey, u64>::new();
            for (_, node, count) in kinds {
                let keys = if node == own {
                    block_in_place(|| self.site.store().view(scope.clone()).keys_in(&group, year))?
                } else {
                    let keys = |response| if let Response::Keys(keys) = response { Some(keys) } else { None };
                    self.list(node, Purpose::Keys(scope.clone(), group.clone(), year), keys).await?
                };
                keys.into_iter().for_each(|key| *copies.entry(key).or_default() += count);
            }
            (copies.len() as u64, copies.values().filter(|&&count| count == 1).count() as u64)
        };
        let held = holders.remove(&own).map_or(0, |tally| tally.count);
        let members = holders.into_iter().map(|(node, tally)| (node, tally.count)).collect();
        Ok(CoverageCell { group, year: year.year(), held, members, total, single })
    }

    async fn list<T>(
        &self,
        node: NodeId,
        purpose: Purpose,
        items_of: fn(Response) -> Option<Vec<T>>,
    ) -> Result<Vec<T>> {
        let ((mut wire, _), mut items) = (self.open(node, purpose).await?, Vec::new());
        while items.len() < MAX_LISTED {
            match wire.receive().await? {
                Response::End => return Ok(items),
                response => items.extend(items_of(response).filter(|some| !some.is_empty()).ok_or(OUT_OF_TURN)?),
            }
        }
        Err(MeshError::PeerMisbehaved("endless cells"))
    }
}
