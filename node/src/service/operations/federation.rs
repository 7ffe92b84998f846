//! Shows or sets the federation's rules for keeping its archive.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use compeer_peering::{Age, mesh::KeepingStatus};
use compeer_protocol::{
    keeping::KeepingRules,
    mesh::{Act, NodeId},
};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    naming::name_of,
    operation::Operation,
    steward::{Proposal, cast_vote},
    telling::hear_members,
};
use crate::service::{node::Node, progress::Watcher};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum FederationRequest {
    /// Show the rules, the pledges, and how safely the archive is kept
    Show,
    /// Vote to change the rules; it takes a majority of the stewards
    #[command(arg_required_else_help = true)]
    Set {
        /// How many members are to hold each article
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(KeepingRules::MAX_COPIES)))]
        copies: Option<u8>,
        /// How long a member may be away before others copy its share, such as 7d
        #[arg(long, value_name = "TIME")]
        grace: Option<Age>,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct FederationStatus {
    pub(crate) founder: NodeId,
    pub(crate) stewards: Vec<NodeId>,
    /// What this command has voted for, if it has voted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) vote: Option<Proposal>,
    #[serde(flatten)]
    pub(crate) keeping: KeepingStatus,
    pub(crate) names: BTreeMap<NodeId, String>,
}

impl Operation for FederationRequest {
    type Response = FederationStatus;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<FederationStatus> {
        let mut vote = None;
        if let Self::Set { copies, grace } = self {
            let grace_s = grace.map(|grace| Duration::from(grace).as_secs().try_into().unwrap_or(u32::MAX));
            ensure!(KeepingRules::default().with(copies, grace_s).is_valid(), "--grace must be from 1s to 366d");
            hear_members(node).await?;
            vote = Some(cast_vote(node, Act::Rules { copies, grace_s }).await?);
        }
        let keeping = block_in_place(|| node.federation.keeping())?;
        let roster = node.federation.roster();
        let founder = roster.own().founder();
        let stewards: Vec<_> = roster.council().seats().values().copied().collect();
        drop(roster);
        let nodes = keeping.members.iter().map(|member| member.node).chain([founder]).chain(stewards.iter().copied());
        let names = nodes.map(|id| (id, name_of(node, id))).collect();
        Ok(FederationStatus { founder, stewards, vote, names, keeping })
    }
}
