//! What a notice can say. Variants are numbered by position, so new ones go last.

use compeer_protocol::{
    Key, PathName, Scope,
    mesh::{Chain, Notice, Revoke, decode},
};
use serde::{Deserialize, Serialize};

use crate::curation::{author::Subject, verdict::Verdict};

/// What a notice says.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Body {
    /// Articles have entered the federation at the sender. This alone may be dropped.
    News,
    /// The sender has admitted this member.
    Admit(Chain),
    /// The sender ends an admit.
    Revoke(Revoke),
    /// How the sender describes itself.
    Profile(Profile),
    /// The sender's operator has set or cleared a verdict.
    Verdict(Subject, Option<Verdict>),
    /// The sender's operator has taken an article down.
    Takedown(Key),
    /// `X-RETRANSFER-TO` the sender.
    Retransfer(Scope),
}

/// A member in its own words.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// Which another member may claim too.
    pub name: PathName,
    /// What it fetches.
    pub wanted: Scope,
}

impl Body {
    pub(super) fn must_arrive(&self) -> bool {
        *self != Self::News
    }

    /// A later version may say things that this one cannot read.
    pub(super) fn of(notice: &Notice) -> Option<Self> {
        decode(&notice.body).ok().filter(|body: &Self| body.must_arrive() == notice.place.delivery)
    }
}
