//! Answers who is a member and what each may have, from the roster and the operator's settings together.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use compeer_protocol::{
    Edition, Scope,
    keeping::{KeepingRules, Pledge},
    mesh::{Address, Chain, Identity, NodeId, Refusal, Tenure},
};
use parking_lot::{RwLock, RwLockReadGuard};

use super::roster::Roster;
use crate::{
    base::signal::{Listener, Signal},
    intake::site::Site,
    mesh::error::{MeshError, Result},
};

/// The topic of the journal's facts about this node's own membership.
pub(crate) const FEDERATION_TOPIC: &str = "federation";
/// The name of the fact that holds what the operator has asked for.
pub(super) const WANTED_FACT: &str = "wanted";
/// The name of the fact that holds this node's pledge.
pub(super) const PLEDGE_FACT: &str = "pledge";

/// The membership as every task reads it. Only the `RosterWriter` changes it.
pub(crate) struct Members {
    site: Arc<Site>,
    identity: Identity,
    /// This lock is never held while the disk is written.
    pub(super) roster: RwLock<Roster>,
    pub(super) asked: RwLock<Scope>,
    /// This takes no lock to read, since views ask for it while the index is locked.
    pub(super) pledge: ArcSwapOption<Pledge>,
    changes: Signal,
}

impl Members {
    /// Starts with an empty roster, which is loaded together with the notices.
    pub(crate) fn new(site: Arc<Site>, identity: Identity) -> Result<Self> {
        let asked = site.store().fact(FEDERATION_TOPIC, WANTED_FACT)?.unwrap_or_else(|| Scope::of(Edition::Raw));
        let roster = Roster::new(Chain::founded_by(identity.id(), 0));
        let pledge = site.store().fact::<Pledge>(FEDERATION_TOPIC, PLEDGE_FACT)?;
        site.store().limit_size(pledge.as_ref().map(|pledge| pledge.space));
        let pledge = ArcSwapOption::from_pointee(pledge);
        Ok(Self {
            site,
            identity,
            roster: RwLock::new(roster),
            asked: RwLock::new(asked),
            pledge,
            changes: Signal::default(),
        })
    }

    pub(crate) fn identity(&self) -> &Identity {
        &self.identity
    }

    pub(crate) fn own_id(&self) -> NodeId {
        self.identity.id()
    }

    pub(crate) fn roster(&self) -> RwLockReadGuard<'_, Roster> {
        self.roster.read()
    }

    pub(crate) fn own_chain(&self) -> Chain {
        self.roster().own().clone()
    }

    /// The articles that this node's own chain allows it to have.
    pub(crate) fn granted(&self) -> Scope {
        self.roster().own().scope()
    }

    /// The articles that the operator has asked for.
    pub(crate) fn asked(&self) -> Scope {
        self.asked.read().clone()
    }

    /// The articles that the operator has asked for and that this node may have.
    pub(crate) fn wanted(&self) -> Scope {
        self.asked().intersect(&self.granted())
    }

    /// What this node has pledged.
    pub(crate) fn pledge(&self) -> Option<Arc<Pledge>> {
        self.pledge.load_full()
    }

    /// The articles that this node may be assigned.
    pub(crate) fn keepable(&self) -> Scope {
        self.pledge().map_or_else(Scope::nothing, |pledge| self.granted().in_groups(&pledge.groups))
    }

    pub(crate) fn rules(&self) -> KeepingRules {
        self.roster().rules()
    }

    /// This count rises with each change that [`changes`](Self::changes) tells of.
    pub(crate) fn version(&self) -> u64 {
        self.changes.times_raised()
    }

    /// Listens for changes to who is a member or a host, and to what any of them or this node wants.
    pub(crate) fn changes(&self) -> Listener {
        self.changes.listen()
    }

    pub(crate) fn signal_change(&self) {
        self.changes.raise();
    }

    /// The members that this node deals with.
    pub(crate) fn current(&self) -> Vec<NodeId> {
        let everyone: Vec<_> = self.roster().all().map(|(node, ..)| node).collect();
        everyone.into_iter().filter(|&node| self.is_member(node)).collect()
    }

    /// Whether a node is in the roster, has neither left nor been revoked, and is not blocked here.
    pub(crate) fn is_member(&self, node: NodeId) -> bool {
        match self.roster().get(node) {
            Some((member, Tenure::Member)) => !self.site.settings().blocks(&member.chain),
            _ => false,
        }
    }

    /// Whether the operator has chosen to obey a member's verdicts, takedowns and preferences.
    pub(crate) fn is_trusted(&self, node: NodeId) -> bool {
        let settings = self.site.settings();
        self.roster()
            .get(node)
            .is_some_and(|(member, _)| settings.trusts(&member.chain) && !settings.blocks(&member.chain))
    }

    pub(crate) fn addresses(&self, node: NodeId) -> Vec<Address> {
        self.roster().get(node).map(|(member, _)| member.addresses()).unwrap_or_default()
    }

    /// Gives the articles that a chain's member may have just now. The chain's signatures must have been checked.
    pub(crate) fn allowed_scope(&self, chain: &Chain) -> Result<Scope> {
        let roster = self.roster();
        if roster.own().federation() != chain.federation() {
            return Err(MeshError::Refused(Refusal::Stranger));
        }
        if roster.tenure(chain) != Tenure::Member {
            return Err(MeshError::Refused(Refusal::Revoked));
        }
        self.site.settings().allows(chain).ok_or(MeshError::Refused(Refusal::Blocked))
    }

    /// Words a failure with a member for the operator, naming the member.
    pub(crate) fn describe_failure(&self, node: NodeId, error: &MeshError) -> String {
        match self.roster().profile(node) {
            Some(profile) => format!("member {} ({}): {error}", node.brief(), profile.name),
            None => format!("member {}: {error}", node.brief()),
        }
    }
}
