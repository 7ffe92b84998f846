//! Finds out which members hold how much of each group and year, and how many articles have only one copy.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use compeer_protocol::{
    GroupName, Scope, ShortKey,
    mesh::{NodeId, Purpose, Response},
    pyramid::{Period, Tally},
};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, OUT_OF_TURN, Result},
        membership::members::Members,
        replication::{
            contact::opener::StreamOpener,
            roll_call::{CALLS_AT_ONCE, RollCall},
        },
    },
};

/// The most cells, or keys of one cell, that are taken from one member.
const MAX_LISTED: usize = 4_000_000;
const CELLS_AT_ONCE: usize = 4;

/// What the federation holds.
#[derive(Debug, Serialize, Deserialize)]
pub struct Coverage {
    /// A cell for each group and year that has articles, sorted by group and then by year.
    pub cells: Vec<CoverageCell>,
    /// The number of members that answered.
    pub reached: u64,
    /// A line for each member that did not answer, with the reason.
    pub unreached: Vec<String>,
}

/// What the federation holds of one group in one year.
#[derive(Debug, Serialize, Deserialize)]
pub struct CoverageCell {
    /// The group that is counted.
    pub group: GroupName,
    /// The year that is counted, or `None` for undated articles.
    pub year: Option<u32>,
    /// The number of articles at this node.
    pub held: u64,
    /// The number of articles at each member that has any.
    pub members: BTreeMap<NodeId, u64>,
    /// The number of distinct articles at this node and all members together.
    pub total: u64,
    /// The number of articles that only one node holds.
    pub single: u64,
}

/// For each group and year, the tally of every node that holds any of it.
type HoldersByCell = BTreeMap<(GroupName, Period), BTreeMap<NodeId, Tally>>;

/// Nodes whose tallies for a cell are equal, and that therefore hold the same articles in it.
struct EqualHolders {
    tally: Tally,
    /// The one of these nodes that is asked for the keys.
    representative: NodeId,
    count: u64,
}

pub(crate) struct CoverageSurvey {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
    pub(crate) opener: Arc<StreamOpener>,
    pub(crate) roll_call: Arc<RollCall>,
}

impl CoverageSurvey {
    pub(crate) async fn run(&self, scope: &Scope) -> Result<Coverage> {
        let scope = &scope.intersect(&self.members.granted());
        let mut holders = HoldersByCell::new();
        let own_cells = block_in_place(|| self.site.store().view(scope.clone()).group_years())?;
        add_holder(&mut holders, scope, self.members.own_id(), own_cells);

        let calls = self.roll_call.trade_with_all().await?;
        let mut reached = 0;
        let mut unreached = calls.unreached();
        let ask = |node| async move { (node, self.ask_for_cells(node, scope).await) };
        let mut answers = stream::iter(calls.reached()).map(ask).buffer_unordered(CALLS_AT_ONCE);
        while let Some((node, answer)) = answers.next().await {
            match answer {
                Ok(cells) => {
                    add_holder(&mut holders, scope, node, cells);
                    reached += 1;
                }
                Err(error) => unreached.push(self.members.describe_failure(node, &error)),
            }
        }

        let cells = stream::iter(holders).map(|((group, year), holders)| self.survey_cell(scope, group, year, holders));
        Ok(Coverage { cells: cells.buffered(CELLS_AT_ONCE).try_collect().await?, reached, unreached })
    }

    async fn survey_cell(
        &self,
        scope: &Scope,
        group: GroupName,
        year: Period,
        mut holders: BTreeMap<NodeId, Tally>,
    ) -> Result<CoverageCell> {
        let own = self.members.own_id();
        let (total, single) = match &group_equal_holders(&holders, own)[..] {
            // If all holders have the same articles, no keys are needed.
            [all] => (all.tally.count, if all.count == 1 { all.tally.count } else { 0 }),
            differing => {
                let copies = self.count_copies(scope, &group, year, differing).await?;
                (copies.len() as u64, copies.values().filter(|&&count| count == 1).count() as u64)
            }
        };
        let held = holders.remove(&own).map_or(0, |tally| tally.count);
        let members = holders.into_iter().map(|(node, tally)| (node, tally.count)).collect();
        Ok(CoverageCell { group, year: year.year(), held, members, total, single })
    }

    /// Gives the number of nodes that hold each article of one group and year.
    async fn count_copies(
        &self,
        scope: &Scope,
        group: &GroupName,
        year: Period,
        holders: &[EqualHolders],
    ) -> Result<HashMap<ShortKey, u64>> {
        let mut copies = HashMap::new();
        for equal in holders {
            let keys = if equal.representative == self.members.own_id() {
                block_in_place(|| self.site.store().view(scope.clone()).keys_in(group, year))?
            } else {
                let keys_in = |response| if let Response::Keys(keys) = response { Some(keys) } else { None };
                self.receive_list(equal.representative, Purpose::Keys(scope.clone(), group.clone(), year), keys_in)
                    .await?
            };
            for key in keys {
                *copies.entry(key).or_default() += equal.count;
            }
        }
        Ok(copies)
    }

    async fn ask_for_cells(&self, node: NodeId, scope: &Scope) -> Result<Vec<(GroupName, Period, Tally)>> {
        let cells_in = |response| if let Response::Cells(cells) = response { Some(cells) } else { None };
        self.receive_list(node, Purpose::Coverage(scope.clone()), cells_in).await
    }

    /// Asks a member for a list that comes in pages. `page_in` gives `None` for a response of the wrong kind.
    async fn receive_list<T>(
        &self,
        node: NodeId,
        purpose: Purpose,
        page_in: fn(Response) -> Option<Vec<T>>,
    ) -> Result<Vec<T>> {
        let (mut wire, _) = self.opener.open(node, purpose).await?;
        let mut items = Vec::new();
        while items.len() < MAX_LISTED {
            match wire.receive().await? {
                Response::End => return Ok(items),
                response => items.extend(page_in(response).filter(|page| !page.is_empty()).ok_or(OUT_OF_TURN)?),
            }
        }
        Err(MeshError::PeerMisbehaved("endless cells"))
    }
}

fn add_holder(holders: &mut HoldersByCell, scope: &Scope, node: NodeId, cells: Vec<(GroupName, Period, Tally)>) {
    for (group, year, tally) in cells {
        if tally.count > 0 && scope.has_group(&group) {
            holders.entry((group, year)).or_default().insert(node, tally);
        }
    }
}

/// Groups a cell's holders by their tallies. This node represents its own group, since its keys cost no request.
fn group_equal_holders(holders: &BTreeMap<NodeId, Tally>, own: NodeId) -> Vec<EqualHolders> {
    let others = holders.iter().filter(|&(&node, _)| node != own);
    let mut groups: Vec<EqualHolders> = Vec::new();
    for (&node, &tally) in holders.get_key_value(&own).into_iter().chain(others) {
        match groups.iter_mut().find(|equal| equal.tally == tally) {
            Some(equal) => equal.count += 1,
            None => groups.push(EqualHolders { tally, representative: node, count: 1 }),
        }
    }
    groups
}
