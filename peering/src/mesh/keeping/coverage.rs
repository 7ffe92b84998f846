//! Finds out which members hold how much of each group and year, and how many articles have only one copy.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use compeer_protocol::{
    GroupName, Scope, ShortKey,
    mesh::NodeId,
    pyramid::{Period, Tally},
};
use compeer_store::View;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{asking::Asker, knowledge::shared::Knowledge};
use crate::{
    base::host::block_in_place,
    mesh::{
        error::{MeshError, Result},
        membership::members::Members,
        replication::{answering::questions::without_shards, roll_call::CALLS_AT_ONCE},
    },
};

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

/// The members that have just failed to answer, with the reasons. They are not waited for again.
pub(crate) type Absent = BTreeMap<NodeId, MeshError>;

/// What the members have said that they hold.
struct Answers {
    holders: HoldersByCell,
    reached: u64,
    unreached: Vec<String>,
}

pub(crate) struct CoverageSurvey {
    pub(crate) knowledge: Arc<Knowledge>,
    pub(crate) members: Arc<Members>,
    pub(crate) asker: Arc<Asker>,
}

impl CoverageSurvey {
    pub(crate) async fn run(&self, scope: &Scope, absent: &Absent) -> Result<Coverage> {
        let scope = &scope.intersect(&self.members.granted());
        let Answers { holders, reached, unreached } = self.ask_all(scope, absent).await?;
        let cells = stream::iter(holders).map(|((group, year), holders)| self.survey_cell(scope, group, year, holders));
        Ok(Coverage { cells: cells.buffered(CELLS_AT_ONCE).try_collect().await?, reached, unreached })
    }

    /// Gives the keys of this node's articles that no member in reach has.
    pub(crate) async fn last_copies(&self, absent: &Absent) -> Result<HashSet<ShortKey>> {
        let own = self.members.own_id();
        let scope = &self.members.granted();
        let mut last_copies = HashSet::new();
        for ((group, year), holders) in self.ask_all(scope, absent).await?.holders {
            let equals = group_equal_holders(&holders, own);
            let Some((_, others)) =
                equals.split_first().filter(|(first, _)| first.representative == own && first.count == 1)
            else {
                continue;
            };
            let elsewhere = self.count_copies(scope, &group, year, others).await?;
            let keys = block_in_place(|| self.own_view(scope).keys_in(&group, year))?;
            last_copies.extend(keys.into_iter().filter(|key| !elsewhere.contains_key(key)));
        }
        Ok(last_copies)
    }

    fn own_view(&self, scope: &Scope) -> View {
        self.knowledge.site.store().view(scope.clone())
    }

    async fn ask_all(&self, scope: &Scope, absent: &Absent) -> Result<Answers> {
        let mut holders = HoldersByCell::new();
        let handed_over = &block_in_place(|| self.knowledge.own.snapshot())?.handed_over;
        let own_cells = block_in_place(|| self.own_view(scope).group_years())?;
        add_holder(&mut holders, scope, self.members.own_id(), without_shards(own_cells, handed_over));

        let mut present = self.members.current();
        present.retain(|node| !absent.contains_key(node));
        let mut reached = 0;
        let mut unreached: Vec<_> =
            absent.iter().map(|(&node, error)| self.members.describe_failure(node, error)).collect();
        let ask = |node| async move { (node, self.asker.cells(node, scope).await) };
        let mut answers = stream::iter(present).map(ask).buffer_unordered(CALLS_AT_ONCE);
        while let Some((node, answer)) = answers.next().await {
            match answer {
                Ok(cells) => {
                    add_holder(&mut holders, scope, node, cells);
                    reached += 1;
                }
                Err(error) => unreached.push(self.members.describe_failure(node, &error)),
            }
        }
        Ok(Answers { holders, reached, unreached })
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
                block_in_place(|| self.own_view(scope).keys_in(group, year))?
            } else {
                self.asker.keys(equal.representative, scope, group, year).await?
            };
            for key in keys {
                *copies.entry(key).or_default() += equal.count;
            }
        }
        Ok(copies)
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
