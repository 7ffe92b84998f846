//! What a node does as a steward when its operator asks: it votes, and takes its votes back.

use std::sync::Arc;

use compeer_protocol::mesh::{Act, Decision, NodeId};
use serde::{Deserialize, Serialize};

use super::{kinds::Body, motions::open_motions, shared::Notices};
use crate::mesh::{
    error::{MeshError, Result},
    membership::members::Members,
};

/// An act for which some stewards have voted, but too few.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Motion {
    /// What is proposed.
    pub act: Act,
    /// The keys of the stewards who have voted for it.
    pub voters: Vec<NodeId>,
}

pub(crate) struct Stewardship {
    pub(crate) members: Arc<Members>,
    pub(crate) notices: Arc<Notices>,
}

impl Stewardship {
    /// Votes for an act. Gives the motion if it needs more votes, and `None` if it has been decided.
    pub(crate) fn vote(&self, act: Act) -> Result<Option<Motion>> {
        self.notices.lock().vote(act)?;
        Ok(self.motions().into_iter().find(|motion| motion.act == act))
    }

    /// Takes back this node's open votes, and gives the acts that they were for.
    pub(crate) fn withdraw(&self) -> Result<Vec<Act>> {
        let own = self.members.own_id();
        if !self.members.roster().council().has_key(own) {
            return Err(MeshError::NotSteward);
        }
        let mut motions = self.motions();
        motions.retain(|motion| motion.voters.contains(&own));
        if !motions.is_empty() {
            self.notices.publish(Body::Withdrawal)?;
        }
        Ok(motions.into_iter().map(|motion| motion.act).collect())
    }

    pub(crate) fn motions(&self) -> Vec<Motion> {
        let motions = self.notices.read(|table| open_motions(self.members.roster().council(), table));
        motions.into_iter().map(|(act, votes)| Motion { act, voters: votes.into_keys().collect() }).collect()
    }

    /// Considers a line of decisions that has come outside any notice.
    pub(crate) fn hear_line(&self, line: &[Decision]) -> Result<()> {
        self.notices.lock().hear_line(line)
    }
}
