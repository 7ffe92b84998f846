//! Draws a scenario for the simulator from what this node knows of its federation.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use compeer_peering::mesh::{KeeperStatus, Presence};
use compeer_protocol::{Edition, Scope, Wildmat, mesh::NodeId};
use compeer_simulations::{RealFederation, RealMember, RealShard};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    naming::{find_with_self, name_of},
    operation::Operation,
    sync::check_membership,
};
use crate::service::{node::Node, progress::Watcher, text::counted};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct DrawScenario {
    /// Have these members die at the start, with commas between [default: a third die over a year]
    #[arg(long, value_name = "MEMBER", value_delimiter = ',')]
    lose: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct DrawnScenario {
    pub(crate) toml: String,
    /// The ways in which the model differs from this federation.
    pub(crate) caveats: Vec<String>,
}

impl Operation for DrawScenario {
    type Response = DrawnScenario;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<DrawnScenario> {
        check_membership(node)?;
        let lost = self.lose.iter().map(|name| find_with_self(node, name)).collect::<Result<Vec<_>>>()?;
        node.mesh().await?.take_census().await?;
        block_in_place(|| draw(node, &lost))
    }
}

fn wants_everything(node: &Node, member: NodeId) -> bool {
    let everything = Scope::of(Edition::Raw);
    if member == node.federation.identity().id() {
        return node.federation.wanted() == everything;
    }
    node.federation.roster().profile(member).is_some_and(|profile| profile.wanted == everything)
}

fn draw(node: &Node, lost: &[NodeId]) -> Result<DrawnScenario> {
    let keeping = node.federation.keeping()?;
    let mut caveats = Vec::new();
    let mut keys = Vec::new();
    let mut members = Vec::new();
    for KeeperStatus { node: key, pledge, presence, .. } in keeping.members {
        let name = name_of(node, key);
        let wants_everything = wants_everything(node, key);
        if presence != Presence::Here {
            caveats.push(format!("{name} is left out, since it is away or has failed an audit."));
        } else if pledge.is_none() && !wants_everything {
            caveats.push(format!("{name} is left out, since it has no pledge and wants only a part of the archive."));
        } else {
            if pledge.as_ref().is_some_and(|pledge| pledge.groups != Wildmat::default()) {
                caveats.push(format!("{name} pledges only for some groups, but takes any in the model."));
            }
            let space = pledge.as_ref().map(|pledge| pledge.space.saturating_sub(node.store().fixed_bytes()));
            let zone = pledge.and_then(|pledge| pledge.zone);
            members.push(RealMember { name, space, zone, wants_everything, is_lost: lost.contains(&key) });
            keys.push(key);
        }
    }
    if let Some(&absent) = lost.iter().find(|key| !keys.contains(key)) {
        bail!("the model leaves out {} in any case, so leave it out of --lose", name_of(node, absent));
    }

    let mut shards = Vec::new();
    let mut left_out = keeping.lost;
    for shard in node.federation.shards()? {
        let holders: Vec<_> = (0..keys.len()).filter(|&member| shard.holders.contains(&keys[member])).collect();
        if holders.is_empty() {
            left_out += shard.articles;
        } else {
            shards.push(RealShard { articles: shard.articles, bytes: shard.bytes, holders });
        }
    }
    ensure!(!shards.is_empty(), "there is nothing to draw: no member that pledges or wants everything has any article");
    if left_out > 0 {
        caveats
            .push(format!("The model lacks about {}, which none of its members holds.", counted(left_out, "article")));
    }
    Ok(DrawnScenario { toml: RealFederation { rules: keeping.rules, members, shards }.scenario(), caveats })
}
