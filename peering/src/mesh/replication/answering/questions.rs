//! The interface through which the layer that keeps the archive answers members' questions.

use std::collections::BTreeSet;

use compeer_protocol::{
    GroupName, Scope,
    keeping::{Shard, Year},
    mesh::NodeId,
    pyramid::{Period, Tally},
};
use futures::future::BoxFuture;

use crate::mesh::{error::Result, transport::wire::Wire};

/// A member that has opened a stream for questions.
pub(crate) struct Questioner {
    pub(crate) node: NodeId,
    /// The articles that the member asks about, as far as it may have them.
    pub(crate) scope: Scope,
    /// Whether this node's operator gives the member less than its invitation allows.
    pub(crate) is_narrowed: bool,
}

pub(crate) trait QuestionAnswerer: Send + Sync {
    /// Welcomes the member, and answers it until it closes the stream.
    fn converse<'a>(&'a self, questioner: Questioner, wire: &'a mut Wire) -> BoxFuture<'a, Result<()>>;

    /// The shards of which this node has only cross-posts that the shards' keepers have too. Nobody is told of them.
    fn handed_over(&self) -> Result<BTreeSet<Shard>>;
}

/// Leaves out the cells that are in these shards.
pub(crate) fn without_shards(
    mut cells: Vec<(GroupName, Period, Tally)>,
    shards: &BTreeSet<Shard>,
) -> Vec<(GroupName, Period, Tally)> {
    if !shards.is_empty() {
        cells.retain(|(group, year, _)| {
            Year::of_period(*year).is_none_or(|year| !shards.contains(&Shard::of(group, year)))
        });
    }
    cells
}
