//! Shows or sets the federation's rules for keeping its archive.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use compeer_peering::{Age, mesh::KeepingStatus};
use compeer_protocol::{keeping::KeepingRules, mesh::NodeId};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{keep::tell_members, member::name_of, operation::Operation};
use crate::service::{node::Node, progress::Watcher};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum FederationRequest {
    /// Show the rules, the pledges, and how safely the archive is kept
    Show,
    /// Change the rules; only the founder can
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
    #[serde(flatten)]
    pub(crate) keeping: KeepingStatus,
    pub(crate) names: BTreeMap<NodeId, String>,
}

impl Operation for FederationRequest {
    type Response = FederationStatus;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<FederationStatus> {
        if let Self::Set { copies, grace } = self {
            let old = node.federation.roster().rules();
            let grace_s =
                grace.map_or(old.grace_s, |grace| Duration::from(grace).as_secs().try_into().unwrap_or(u32::MAX));
            let rules = KeepingRules { copies: copies.unwrap_or(old.copies), grace_s };
            ensure!(rules.is_valid(), "--grace must be from 1s to 366d");
            block_in_place(|| node.federation.set_rules(rules))?;
            tell_members(node).await?;
        }
        let keeping = block_in_place(|| node.federation.keeping())?;
        let founder = node.federation.roster().own().founder();
        let nodes = keeping.members.iter().map(|member| member.node).chain([founder]);
        Ok(FederationStatus { founder, names: nodes.map(|id| (id, name_of(node, id))).collect(), keeping })
    }
}
