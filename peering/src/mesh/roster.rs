//! Who belongs to the federation, as far as this node has heard. It has no socket, disk or clock.

use std::collections::{BTreeMap, BTreeSet};

use compeer_protocol::mesh::{Address, AdmitHash, Chain, MAX_ADDRESSES, NodeId, Position, Revocations, Revoke, Tenure};
use serde::{Deserialize, Serialize};

use super::{
    body::Profile,
    branches::{Claim, greediest},
};

/// So that a member who admits key after key cannot fill the journal.
pub(super) const MAX_MEMBERS: usize = 4096;

/// Another node of the federation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Its proof.
    pub chain: Chain,
    /// Where dialling it last worked, which it may not know itself.
    pub(super) reached: Vec<Address>,
    /// Where it last said that it could be reached.
    pub(super) announced: Vec<Address>,
}

impl Member {
    pub(super) fn new(chain: Chain) -> Self {
        Self { chain, reached: Vec::new(), announced: Vec::new() }
    }

    /// Where to try it.
    pub fn addresses(&self) -> Vec<Address> {
        let others = self.announced.iter().filter(|address| !self.reached.contains(address));
        self.reached.iter().chain(others).copied().take(MAX_ADDRESSES).collect()
    }
}

/// This node's chain, and all others.
pub struct Roster {
    own: Chain,
    /// Boxed, like the profiles, since a map keeps much room spare.
    members: BTreeMap<NodeId, (Box<Member>, Tenure)>,
    /// Each with the position of its notice.
    profiles: BTreeMap<NodeId, (Position, Box<Profile>)>,
    revocations: Revocations,
}

impl Roster {
    pub(super) fn new(own: Chain) -> Self {
        Self { own, members: BTreeMap::new(), profiles: BTreeMap::new(), revocations: Revocations::default() }
    }

    /// This node's own proof.
    pub fn own(&self) -> &Chain {
        &self.own
    }

    /// What has become of a chain.
    pub fn tenure(&self, chain: &Chain) -> Tenure {
        self.revocations.tenure(chain)
    }

    /// Whether this node's own chain holds.
    pub fn is_in(&self) -> bool {
        self.tenure(&self.own) == Tenure::Member
    }

    /// Everyone else, also those who are members no more.
    pub fn all(&self) -> impl Iterator<Item = (NodeId, &Member, Tenure)> {
        self.members.iter().map(|(&node, (member, tenure))| (node, &**member, *tenure))
    }

    /// One of [`all`](Self::all).
    pub fn get(&self, node: NodeId) -> Option<(&Member, Tenure)> {
        self.members.get(&node).map(|(member, tenure)| (&**member, *tenure))
    }

    /// The latest of a node's, or of this one's.
    pub fn profile(&self, node: NodeId) -> Option<&Profile> {
        self.profiles.get(&node).map(|(_, profile)| &**profile)
    }

    /// Whether its notices count.
    pub(super) fn has_voice(&self, node: NodeId) -> bool {
        node == self.own.member() || self.get(node).is_some_and(|(_, tenure)| tenure != Tenure::Revoked)
    }

    pub(super) fn chain_of(&self, node: NodeId) -> Option<&Chain> {
        if node == self.own.member() { Some(&self.own) } else { self.get(node).map(|(member, _)| &member.chain) }
    }

    /// Whether a sound chain is to be its member's from now on. Anybody can admit a key that is in already,
    /// so only the member's own word replaces a chain that holds.
    pub(super) fn prefers(&self, chain: &Chain, is_own_word: bool) -> bool {
        let tenure = self.tenure(chain);
        match self.get(chain.member()) {
            _ if chain.member() == self.own.member() => false,
            Some((old, old_tenure)) => {
                old.chain != *chain && (tenure < old_tenure || is_own_word && tenure == Tenure::Member)
            }
            None => tenure != Tenure::Revoked,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.members.len() >= MAX_MEMBERS
    }

    /// Whose place a newcomer gets in a full roster, if anybody's. Those whom the operator has named keep theirs, unless revoked.
    pub(super) fn displaced_by(&self, newcomer: &Chain, is_named: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        if let Some((revoked, ..)) = self.all().find(|&(.., tenure)| tenure == Tenure::Revoked) {
            return Some(revoked);
        }
        let others = self.all().filter(|&(node, ..)| !is_named(node)).map(|(_, member, _)| &member.chain);
        let claims = others.chain([newcomer]).map(|chain| Claim::new(chain, 1)).collect();
        greediest(claims, newcomer.member()).filter(|&node| node != newcomer.member())
    }

    pub(super) fn insert(&mut self, member: Member) {
        let tenure = self.tenure(&member.chain);
        self.members.insert(member.chain.member(), (Box::new(member), tenure));
    }

    pub(super) fn remove(&mut self, node: NodeId) {
        self.members.remove(&node);
        self.profiles.remove(&node);
    }

    pub(super) fn set_profile(&mut self, node: NodeId, position: Position, profile: Profile) {
        if self.profiles.get(&node).is_none_or(|(old, _)| *old < position) {
            self.profiles.insert(node, (position, Box::new(profile)));
        }
    }

    /// Changes the revokes, and judges every member anew.
    pub(super) fn change_revokes(&mut self, change: impl FnOnce(&mut Revocations)) {
        change(&mut self.revocations);
        self.judge_all();
    }

    /// Names the members whose revokes do not count here. Gives whether they are others than before.
    pub(super) fn set_blocked(&mut self, mut blocked: BTreeSet<NodeId>) -> bool {
        blocked.remove(&self.own.member());
        let is_changed = self.revocations.ignore(blocked);
        if is_changed {
            self.judge_all();
        }
        is_changed
    }

    fn judge_all(&mut self) {
        for (member, tenure) in self.members.values_mut() {
            *tenure = self.revocations.tenure(&member.chain);
        }
    }

    /// Where a node first left the federation at or after that position, if it did. It may have joined again since.
    pub(super) fn next_leave(&self, node: NodeId, after: Position) -> Option<Position> {
        let chains = self.all().map(|(_, member, _)| &member.chain).chain([&self.own]);
        let steps = chains.filter(|chain| chain.nodes().any(|other| other == node)).flat_map(Chain::steps);
        let admits = steps.filter(|&(other, _)| other == node).map(|(_, admit)| admit);
        admits.filter_map(|admit| self.revocations.left_at(node, admit)).filter(|&left_at| left_at >= after).min()
    }

    /// Whether that chain's member came in through this node, under an admit that this node has not given up.
    pub fn can_revoke(&self, chain: &Chain) -> bool {
        let own = self.own.member();
        let is_held = |(node, admit)| node == own && self.revocations.left_at(own, admit).is_none();
        chain.member() != own && chain.steps().into_iter().any(is_held)
    }

    /// Those who came in through that admit, and have not been revoked.
    pub fn descendants(&self, admit: AdmitHash) -> impl Iterator<Item = (NodeId, AdmitHash)> {
        self.all().filter(|&(.., tenure)| tenure != Tenure::Revoked).filter_map(move |(node, member, _)| {
            let steps = member.chain.steps();
            steps.windows(2).find(|pair| pair[0].1 == admit).map(|pair| (node, pair[1].1))
        })
    }

    /// A revoke of that admit that all its [`descendants`](Self::descendants) survive.
    pub(super) fn sparing(&self, admit: AdmitHash) -> Revoke {
        let mut survivors: Vec<_> = self.descendants(admit).map(|(_, child)| child).collect();
        survivors.sort_unstable();
        survivors.dedup();
        Revoke { admit, survivors }
    }
}
