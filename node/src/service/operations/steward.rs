//! Lists the stewards and their open votes, and votes on who is to be one.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use compeer_peering::{Age, mesh::MeshError};
use compeer_protocol::mesh::{Act, Council, NodeId, Tenure};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    naming::{find_with_self, name_of},
    operation::Operation,
    telling::{hear_members, tell_members},
};
use crate::service::{keeping::copies, node::Node, progress::Watcher};

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum StewardRequest {
    /// Show the stewards, and what awaits their votes
    List,
    /// Vote to make a member a steward; it takes a majority of the stewards
    Add(Candidate),
    /// Vote to dismiss a steward, which may be this node; it stays a member
    Remove(Candidate),
    /// Take back this node's votes that have not yet led to a decision
    Withdraw,
}

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Candidate {
    /// Its name, whole or up to a dot, or the first six or more digits of its key
    member: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Stewards {
    pub(crate) stewards: Vec<Steward>,
    /// How many votes a decision takes.
    pub(crate) majority: usize,
    pub(crate) pending: Vec<Proposal>,
    /// What this command has voted for, if it has voted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) vote: Option<Proposal>,
    /// What this command has taken its votes back from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) withdrawn: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Steward {
    pub(crate) name: String,
    /// The key that the steward votes with.
    pub(crate) node: NodeId,
    /// This is false if that key has been given up, so that the seat counts but casts no vote.
    pub(crate) can_vote: bool,
}

/// Something that stewards have voted for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Proposal {
    /// The command with which another steward votes for the same.
    pub(crate) command: String,
    pub(crate) description: String,
    pub(crate) decided: bool,
    /// The names of the stewards who have voted, while it is undecided.
    pub(crate) voters: Vec<String>,
    /// How many more votes it takes.
    pub(crate) votes_needed: usize,
}

impl Operation for StewardRequest {
    type Response = Stewards;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Stewards> {
        hear_members(node).await?;
        let mut vote = None;
        let mut withdrawn = Vec::new();
        match self {
            Self::List => {}
            Self::Add(candidate) => vote = Some(cast_vote(node, candidate.appointment(node)?).await?),
            Self::Remove(candidate) => vote = Some(cast_vote(node, candidate.dismissal(node)?).await?),
            Self::Withdraw => {
                let acts = block_in_place(|| node.federation.withdraw_votes())?;
                ensure!(!acts.is_empty(), "this node has no vote that awaits a decision");
                withdrawn = acts.into_iter().map(|act| describe(node, act)).collect();
                tell_members(node).await?;
            }
        }
        Ok(Stewards { vote, withdrawn, ..block_in_place(|| Stewards::of(node)) })
    }
}

impl Candidate {
    /// Gives the member's place and its present key. The name may be this node's own.
    fn find(&self, node: &Node) -> Result<(NodeId, NodeId)> {
        let key = find_with_self(node, &self.member)?;
        let roster = node.federation.roster();
        let place = roster.place_of(key);
        Ok((place, roster.key_of(place)))
    }

    fn appointment(&self, node: &Node) -> Result<Act> {
        let (place, key) = self.find(node)?;
        let name = name_of(node, key);
        let roster = node.federation.roster();
        let council = roster.council();
        ensure!(council.has_key(roster.own().member()), MeshError::NotSteward);
        ensure!(!council.has_key(key), "{name} is a steward already");
        ensure!(roster.get(key).is_some_and(|(_, tenure)| tenure == Tenure::Member), "{name} is no longer a member");
        ensure!(
            council.seats().len() < Council::MAX_STEWARDS || council.seats().contains_key(&place),
            "there can be {} stewards: remove one first",
            Council::MAX_STEWARDS
        );
        Ok(Act::Seat { place, key })
    }

    fn dismissal(&self, node: &Node) -> Result<Act> {
        let (place, key) = self.find(node)?;
        let name = name_of(node, key);
        let roster = node.federation.roster();
        let council = roster.council();
        ensure!(council.has_key(roster.own().member()), MeshError::NotSteward);
        match (council.seats().contains_key(&place), council.seats().len()) {
            (false, _) => bail!("{name} is no steward: see `compeer steward list`"),
            (true, 1) => bail!("{name} is the only steward: add another first"),
            _ => Ok(Act::Dismiss(place)),
        }
    }
}

/// Votes, and tells the members.
pub(super) async fn cast_vote(node: &Node, act: Act) -> Result<Proposal> {
    let motion = block_in_place(|| node.federation.vote(act))?;
    let proposal = Proposal::of(node, act, motion.map(|motion| motion.voters));
    tell_members(node).await?;
    Ok(proposal)
}

impl Stewards {
    pub(crate) fn of(node: &Node) -> Self {
        let roster = node.federation.roster();
        let majority = roster.council().majority();
        let can_vote = |key| match roster.get(key) {
            Some((_, tenure)) => tenure == Tenure::Member,
            None => key != roster.own().member() || roster.is_in(),
        };
        let keys: Vec<_> = roster.council().seats().values().map(|&key| (key, can_vote(key))).collect();
        drop(roster);
        let steward = |(key, can_vote)| Steward { name: name_of(node, key), node: key, can_vote };
        let mut stewards: Vec<_> = keys.into_iter().map(steward).collect();
        stewards.sort_by(|a, b| a.name.cmp(&b.name));
        let motions = node.federation.motions().into_iter();
        let pending = motions.map(|motion| Proposal::of(node, motion.act, Some(motion.voters))).collect();
        Self { stewards, majority, pending, vote: None, withdrawn: Vec::new() }
    }

    /// Says what to do, if the stewards have no majority, or would have none after losing one key.
    pub(crate) fn warning(&self) -> Option<String> {
        let voting = self.stewards.iter().filter(|steward| steward.can_vote).count();
        if voting < self.majority {
            Some("too few stewards are left for a majority, so nobody can change the rules or revoke outside their own branch".into())
        } else if voting == self.majority {
            Some("if one steward's key is lost, the others have no majority: have three or more, with `compeer steward add MEMBER`".into())
        } else {
            None
        }
    }
}

impl Proposal {
    /// `voters` is `None` for an act that has been decided.
    fn of(node: &Node, act: Act, voters: Option<Vec<NodeId>>) -> Self {
        let majority = node.federation.roster().council().majority();
        Self {
            command: format!("compeer {}", command_for(node, act)),
            description: describe(node, act),
            decided: voters.is_none(),
            votes_needed: voters.as_ref().map_or(0, |voters| majority.saturating_sub(voters.len())),
            voters: voters.unwrap_or_default().into_iter().map(|key| name_of(node, key)).collect(),
        }
    }
}

fn present_key(node: &Node, place: NodeId) -> NodeId {
    node.federation.roster().key_of(place)
}

fn grace(seconds: u32) -> Age {
    Age::from(std::time::Duration::from_secs(seconds.into()))
}

fn describe(node: &Node, act: Act) -> String {
    let who = |key: NodeId| format!("{} ({})", name_of(node, key), key.brief());
    match act {
        Act::Seat { key, .. } => format!("make {} a steward", who(key)),
        Act::Dismiss(place) => format!("dismiss {} as a steward", who(present_key(node, place))),
        Act::Revoke { place, spares_invited } => {
            let invited = if spares_invited { "but not" } else { "and" };
            format!("revoke {}, {invited} those whom it invited", who(present_key(node, place)))
        }
        Act::Rules { copies: count, grace_s } => {
            let grace = grace_s.map(|seconds| format!("a grace period of {}", grace(seconds)));
            format!("have {}", Vec::from_iter(count.map(copies).into_iter().chain(grace)).join(" and "))
        }
    }
}

/// Members are named by key, since a name could be anybody's.
fn command_for(node: &Node, act: Act) -> String {
    match act {
        Act::Seat { key, .. } => format!("steward add {}", key.brief()),
        Act::Dismiss(place) => format!("steward remove {}", present_key(node, place).brief()),
        Act::Revoke { place, spares_invited } => {
            let flag = if spares_invited { "--keep-invited" } else { "--with-invited" };
            format!("member revoke {} {flag}", present_key(node, place).brief())
        }
        Act::Rules { copies, grace_s } => {
            let copies = copies.map(|count| format!(" --copies {count}")).unwrap_or_default();
            let grace = grace_s.map(|seconds| format!(" --grace {seconds}s")).unwrap_or_default();
            format!("federation set{copies}{grace}")
        }
    }
}
