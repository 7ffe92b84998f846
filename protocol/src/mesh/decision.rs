//! The stewards' votes, and the decisions that a majority of them make.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    encoding::encode,
    identity::{Identity, NodeId},
    membership::AdmitHash,
};
use crate::key::hex_value;

/// These prefixes keep a vote's signature, and a decision's hash, from being valid for anything else.
const VOTE_CONTEXT: &[u8] = b"compeer vote 1\n";
const DECISION_CONTEXT: &[u8] = b"compeer decision 1\n";

hex_value!(
    /// The hash that identifies a decision, and with it all before it. The federation's hash stands for none at all.
    DecisionHash, 32
);
hex_value!(
    /// The start of an admit's hash. A vote may have to name thousands of admits.
    AdmitTag, 8
);

impl AdmitTag {
    /// Returns the tag of an admit.
    pub fn of(admit: AdmitHash) -> Self {
        Self(admit.as_bytes().as_chunks().0[0])
    }
}

/// What the stewards can do. A member is named by its [place](super::membership::Chain::place).
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Act {
    /// Makes a member a steward, or moves a steward's seat to its new key.
    Seat {
        /// The member.
        place: NodeId,
        /// The key with which the member is to vote.
        key: NodeId,
    },
    /// Takes a steward's seat away. It stays a member.
    Dismiss(NodeId),
    /// Ends a membership, and any seat with it.
    Revoke {
        /// The member.
        place: NodeId,
        /// Whether those stay whom the member has invited, as far as the votes name them.
        spares_invited: bool,
    },
    /// Changes the rules for keeping the archive. What is not given stays as it is.
    Rules {
        /// The number of copies.
        copies: Option<u8>,
        /// The grace period, in seconds.
        grace_s: Option<u32>,
    },
}

/// One steward's signature under an act.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Vote {
    /// The steward's key.
    pub voter: NodeId,
    /// The latest decision that the steward knew of. The vote counts only on a line that has this decision.
    pub after: DecisionHash,
    /// When the vote was cast, in milliseconds by the steward's clock.
    pub cast_ms: u64,
    /// The admits that are to stay valid, if the act is a revoke that spares the invited.
    pub spared: Vec<AdmitTag>,
    #[serde(with = "serde_bytes")]
    signature: [u8; 64],
}

impl Vote {
    /// Casts a vote.
    pub fn new(voter: &Identity, act: Act, after: DecisionHash, cast_ms: u64, spared: Vec<AdmitTag>) -> Self {
        let unsigned = Self { voter: voter.id(), after, cast_ms, spared, signature: [0; 64] };
        Self { signature: voter.sign(&unsigned.signed_bytes(act)), ..unsigned }
    }

    pub(super) fn is_genuine_for(&self, act: Act) -> bool {
        self.voter.has_signed(&self.signed_bytes(act), &self.signature)
    }

    fn signed_bytes(&self, act: Act) -> Vec<u8> {
        [VOTE_CONTEXT, &encode(&(act, self.after, self.cast_ms, &self.spared))].concat()
    }
}

/// An act with the votes of a majority. It proves itself, whoever passes it on.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// The decision that this one follows.
    pub after: DecisionHash,
    /// What has been decided.
    pub act: Act,
    /// The votes, each by another steward.
    pub votes: Vec<Vote>,
}

impl Decision {
    /// Returns the decision's hash. It does not say who has voted, so stewards who count different votes still agree.
    pub fn hash(&self) -> DecisionHash {
        let date = self.lone_vote().map(|vote| vote.cast_ms);
        let content = encode(&(self.after, self.act, self.spared(), date));
        DecisionHash(blake3::hash(&[DECISION_CONTEXT, &content].concat()).into())
    }

    /// Returns the vote of a decision that the only steward has made.
    pub fn lone_vote(&self) -> Option<&Vote> {
        if let [vote] = &self.votes[..] { Some(vote) } else { None }
    }

    /// Returns the admits that outlast a revoke: those that any of its votes names.
    pub fn spared(&self) -> BTreeSet<AdmitTag> {
        match self.act {
            Act::Revoke { spares_invited: true, .. } => {
                self.votes.iter().flat_map(|vote| vote.spared.iter().copied()).collect()
            }
            _ => BTreeSet::new(),
        }
    }
}
