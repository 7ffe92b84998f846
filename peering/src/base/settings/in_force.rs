//! All of peering's settings together, and what follows from them for one address or member.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use bytesize::ByteSize;
use compeer_protocol::{
    Grade, PathName, Scope, Wildmat,
    article::SizeLimits,
    mesh::{Chain, NodeId},
};
use serde::{Deserialize, Serialize};

use super::{
    gate::GateRules,
    mesh::{MemberRules, MeshRules},
    peer::NntpPeer,
};

/// The settings in force.
#[derive(Debug, Clone)]
pub struct Settings {
    /// The node's name in `Path`.
    pub name: PathName,
    /// The largest articles, and the disk space to keep free.
    pub limits: Limits,
    /// Which articles the node refuses, whatever their route.
    pub policy: Policy,
    /// The curation policy in `compeer.toml`. It differs from the one in force until `compeer policy apply` is run.
    pub curation: super::curation::Policy,
    /// Who may connect.
    pub gate: GateRules,
    /// NNTP peers, by name.
    pub peers: BTreeMap<PathName, NntpPeer>,
    /// How the node takes part in its federation.
    pub mesh: MeshRules,
    /// Exceptions for single members.
    pub members: BTreeMap<NodeId, MemberRules>,
}

/// The `[policy]` settings: which articles the node refuses.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    /// What to do with an article whose author asks that it not be archived.
    pub x_no_archive: NoArchive,
}

/// What to do about `X-No-Archive: yes`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoArchive {
    /// Treat the article as any other.
    #[default]
    Keep,
    /// Refuse the article by every route.
    Refuse,
}

/// The `[limits]` settings.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest article taken in by any route.
    pub max_article: ByteSize,
    /// The groups to which files may be posted.
    pub data_groups: Wildmat,
    /// The largest article whose groups are all among the `data_groups`.
    pub max_data_article: ByteSize,
    /// Backfills pause when the disk has less room than this.
    pub min_free: ByteSize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_article: ByteSize::mib(4),
            data_groups: "data.*".parse().expect("it is a wildmat"),
            max_data_article: ByteSize::mib(48),
            min_free: ByteSize::mib(512),
        }
    }
}

impl Limits {
    /// The limits on an article's size.
    pub fn sizes(&self) -> SizeLimits {
        let [text_bytes, data_bytes] = [self.max_article, self.max_data_article].map(|size| size.as_u64() as usize);
        SizeLimits { text_bytes, data_bytes, data_groups: self.data_groups.clone() }
    }
}

impl Settings {
    /// The peer that feeds from an address. If several list it, the one with the narrowest range wins, and among equals
    /// the first by name.
    pub fn peer_at(&self, address: IpAddr) -> Option<(&PathName, &NntpPeer)> {
        let narrowness =
            |peer: &NntpPeer| peer.from.iter().filter(|range| range.has(address)).map(|range| range.prefix_len()).max();
        self.peers.iter().rev().filter(|(_, peer)| narrowness(peer).is_some()).max_by_key(|(_, peer)| narrowness(peer))
    }

    /// The rules for a member itself, and the rules for its inviters that extend to those they invited.
    fn rules_on(&self, chain: &Chain) -> impl Iterator<Item = &MemberRules> {
        let is_own_key = |node| chain.keys().any(|key| key == node);
        let applies = move |node| self.members.get(&node).filter(|rules| rules.with_invited || is_own_key(node));
        chain.nodes().filter_map(applies)
    }

    /// What a member may have from this node, or `None` if the member is blocked.
    pub fn allows(&self, chain: &Chain) -> Option<Scope> {
        let mut scope = chain.scope();
        for rules in self.rules_on(chain) {
            if rules.blocked {
                return None;
            }
            scope = scope.intersect(&Scope::of(rules.edition).in_groups(&rules.groups));
        }
        Some(scope)
    }

    /// Whether the operator has chosen to obey a member, under its present key or an earlier one.
    pub fn trusts(&self, chain: &Chain) -> bool {
        chain.keys().any(|key| self.members.get(&key).is_some_and(|rules| rules.trusted))
    }

    pub(crate) fn blocks(&self, chain: &Chain) -> bool {
        self.rules_on(chain).any(|rules| rules.blocked)
    }

    /// The members that are blocked by name.
    pub(crate) fn blocked(&self) -> BTreeSet<NodeId> {
        self.members.iter().filter(|(_, rules)| rules.blocked).map(|(&node, _)| node).collect()
    }

    pub(crate) fn best_grade(&self, chain: &Chain) -> Grade {
        self.rules_on(chain).map(|rules| rules.grade).min().unwrap_or(Grade::Good)
    }
}

#[cfg(test)]
impl Settings {
    pub(crate) fn made_up() -> Self {
        Self {
            name: "made-up.example".parse().unwrap(),
            limits: Default::default(),
            policy: Default::default(),
            curation: Default::default(),
            gate: Default::default(),
            peers: Default::default(),
            mesh: Default::default(),
            members: Default::default(),
        }
    }
}
