//! The kinds of notice. A new kind is a new variant at the end of [`Body`], since the wire numbers them by position.
//!
//! Send it with `Notices::publish`. If it changes the roster or the archive, act on it in `effects.rs`. If it calls
//! for work with its sender, act on it in `replication/notice_intake.rs`.

use compeer_protocol::{
    ContentPrefix, Key, Scope, ShortKey,
    keeping::Pledge,
    mesh::{Act, Chain, Decision, NodeId, Notice, Revoke, Vote, decode},
};
use serde::{Deserialize, Serialize};

use crate::{
    curation::{author::Subject, verdict::Verdict},
    mesh::membership::roster::Profile,
};

/// What a notice says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Body {
    /// Articles have entered the federation at the sender. This is the only kind that may be dropped on the way.
    News,
    /// The sender has admitted this member.
    Admit(Chain),
    /// The sender ends an admit: that of a member who came in through it, or its own.
    Revoke(Revoke),
    /// The sender gives its name and what it wants.
    Profile(Profile),
    /// The sender's operator has set or cleared a verdict.
    Verdict(Subject, Option<Verdict>),
    /// The sender's operator has taken an article down.
    Takedown(Key),
    /// The sender asks every member to send it these articles, as `X-RETRANSFER-TO` does.
    Retransfer(Scope),
    /// The sender makes or changes its pledge, or with `None` withdraws it.
    Pledge(Option<Pledge>),
    /// The stewards have decided this. Its votes prove that, and not its sender.
    Decision(Decision),
    /// This member has failed the sender's audit, or has passed after failing. Each receiver audits it for itself.
    Doubt(NodeId),
    /// The sender, who is a steward, votes for an act.
    Vote(Act, Vote),
    /// The sender takes back its votes that have not led to a decision.
    Withdrawal,
    /// The sender's operator prefers these copies to their rivals.
    Prefer(Vec<(ShortKey, ContentPrefix)>),
}

impl Body {
    /// Whether members keep this kind of notice, and fetch it from each other if gossip has lost it.
    pub(crate) fn must_arrive(&self) -> bool {
        *self != Self::News
    }

    /// Gives `None` for a kind from a later version, and for a notice whose `delivery` flag is wrong for its kind.
    pub(crate) fn of(notice: &Notice) -> Option<Self> {
        decode(&notice.body).ok().filter(|body: &Self| body.must_arrive() == notice.place.delivery)
    }
}

pub(crate) fn is_revoke(notice: &Notice) -> bool {
    matches!(Body::of(notice), Some(Body::Revoke(_)))
}
