//! The list of who belongs to the federation, as far as this node has heard. It uses no socket, disk or clock.

use std::collections::{BTreeMap, BTreeSet};

use compeer_protocol::{
    PathName, Scope,
    keeping::{KeepingRules, Pledge},
    mesh::{
        Act, Address, AdmitHash, AdmitTag, Chain, Council, MAX_ADDRESSES, NodeId, Position, Revocations, Revoke, Tenure,
    },
};
use serde::{Deserialize, Serialize};

use super::{
    fair_share::{Claim, greediest},
    likeness::Likeness,
};

/// The roster is bounded so that a member who admits key after key cannot fill the journal.
pub(crate) const MAX_MEMBERS: usize = 4096;

/// Another node of the federation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// The admits that lead from the founder to this member, and so prove its membership.
    pub chain: Chain,
    /// Where dialling the member last worked. The member may not know that address itself.
    pub(crate) reached: Vec<Address>,
    /// Where the member last said that it could be reached.
    pub(crate) announced: Vec<Address>,
}

impl Member {
    pub(crate) fn new(chain: Chain) -> Self {
        Self { chain, reached: Vec::new(), announced: Vec::new() }
    }

    /// The addresses at which to dial the member, the likeliest first.
    pub fn addresses(&self) -> Vec<Address> {
        let others = self.announced.iter().filter(|address| !self.reached.contains(address));
        self.reached.iter().chain(others).copied().take(MAX_ADDRESSES).collect()
    }
}

/// What a member says about itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    /// The member's name. Another member may claim the same one.
    pub name: PathName,
    /// The articles that the member fetches.
    pub wanted: Scope,
}

/// Who showed a chain to this node.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ShownBy {
    /// The member that the chain admits showed it, or has just been given it by this node.
    ItsMember,
    AnotherMember,
}

/// This node's own chain of admits, and every other member that it knows.
pub struct Roster {
    own: Chain,
    /// Members and profiles are boxed because a map keeps much room spare.
    members: BTreeMap<NodeId, (Box<Member>, Tenure)>,
    /// Each profile has the position of its notice, so that an older one never replaces it.
    profiles: BTreeMap<NodeId, (Position, Box<Profile>)>,
    /// A member that has withdrawn its pledge has `None`.
    pledges: BTreeMap<NodeId, (Position, Option<Pledge>)>,
    council: Council,
    revocations: Revocations,
}

impl Roster {
    pub(crate) fn new(own: Chain) -> Self {
        let mut roster = Self {
            council: Council::of(&own),
            own,
            members: BTreeMap::new(),
            profiles: BTreeMap::new(),
            pledges: BTreeMap::new(),
            revocations: Revocations::default(),
        };
        roster.update_tenures();
        roster
    }

    /// The chain that proves this node's own membership.
    pub fn own(&self) -> &Chain {
        &self.own
    }

    /// Whether a chain's member is still in, has left, or has been revoked.
    pub fn tenure(&self, chain: &Chain) -> Tenure {
        self.revocations.tenure(chain)
    }

    /// Whether this node itself is still a member.
    pub fn is_in(&self) -> bool {
        self.tenure(&self.own) == Tenure::Member
    }

    /// Every other node in the roster, including those that have left or been revoked.
    pub fn all(&self) -> impl Iterator<Item = (NodeId, &Member, Tenure)> {
        self.members.iter().map(|(&node, (member, tenure))| (node, &**member, *tenure))
    }

    /// The entry of another node, even if it has left or been revoked.
    pub fn get(&self, node: NodeId) -> Option<(&Member, Tenure)> {
        self.members.get(&node).map(|(member, tenure)| (&**member, *tenure))
    }

    /// The latest profile of a node, which may be this one.
    pub fn profile(&self, node: NodeId) -> Option<&Profile> {
        let profile_of = |key| self.profiles.get(&key).map(|(_, profile)| &**profile);
        // A member that has just replaced its key has said nothing under the new one yet.
        profile_of(node).or_else(|| self.get(node)?.0.chain.keys().find_map(profile_of))
    }

    /// The latest pledge that a node has told of. The node may be this one.
    pub fn pledge(&self, node: NodeId) -> Option<&Pledge> {
        self.pledges.get(&node)?.1.as_ref()
    }

    /// The rules that the stewards have last set, or else the defaults.
    pub fn rules(&self) -> KeepingRules {
        self.council.rules()
    }

    /// The stewards, and what they have decided.
    pub fn council(&self) -> &Council {
        &self.council
    }

    /// The first key of the member that has, or has had, this key.
    pub fn place_of(&self, node: NodeId) -> NodeId {
        self.chain_of(node).map_or(node, Chain::place)
    }

    /// The latest key of the member whose first key this is.
    pub fn key_of(&self, place: NodeId) -> NodeId {
        let keys = self.chains().filter(|chain| chain.place() == place);
        keys.max_by_key(|chain| (self.tenure(chain) == Tenure::Member, chain.keys().count()))
            .map_or(place, Chain::member)
    }

    /// This node's chain, and those of all the others.
    fn chains(&self) -> impl Iterator<Item = &Chain> {
        self.all().map(|(_, member, _)| &member.chain).chain([&self.own])
    }

    /// The admits that a vote for an act is to name as staying valid. Those that a revoked member had itself revoked
    /// are among them, since its revokes may be the very reason for the vote.
    pub(crate) fn spared_by(&self, act: Act) -> Vec<AdmitTag> {
        let Act::Revoke { place, spares_invited: true } = act else { return Vec::new() };
        let tags: BTreeSet<_> = self.chains().filter_map(|chain| chain.admit_by(place)).map(AdmitTag::of).collect();
        tags.into_iter().collect()
    }

    /// The tenure that each other node would have if the stewards decided to revoke a member now.
    pub fn tenures_without(&self, place: NodeId, spares_invited: bool) -> Vec<(NodeId, Tenure)> {
        let mut revocations = self.revocations.clone();
        revocations.suppose_revoked(place, self.spared_by(Act::Revoke { place, spares_invited }));
        self.all().map(|(node, member, _)| (node, revocations.tenure(&member.chain))).collect()
    }

    /// The nodes that have told of a pledge, whether or not they are still members.
    pub(crate) fn pledges(&self) -> impl Iterator<Item = (NodeId, &Pledge)> {
        self.pledges.iter().filter_map(|(&node, (_, pledge))| Some((node, pledge.as_ref()?)))
    }

    pub(crate) fn has_others(&self) -> bool {
        !self.members.is_empty()
    }

    /// Whether a node's notices count. Those of a member that has left do, and those of a revoked one do not.
    pub(crate) fn counts_notices_of(&self, node: NodeId) -> bool {
        node == self.own.member() || self.get(node).is_some_and(|(_, tenure)| tenure != Tenure::Revoked)
    }

    pub(crate) fn chain_of(&self, node: NodeId) -> Option<&Chain> {
        if node == self.own.member() { Some(&self.own) } else { self.get(node).map(|(member, _)| &member.chain) }
    }

    /// Gives the nodes that a name fits best. Among those, a member is preferred to a former one.
    pub(crate) fn find(&self, name: &str) -> Vec<NodeId> {
        let mut matches = Vec::new();
        for (node, .., tenure) in self.all() {
            let likeness = Likeness::of(name, node, self.profile(node).map(|profile| &profile.name));
            matches.extend(likeness.map(|likeness| ((likeness, tenure), node)));
        }
        let best = matches.iter().map(|&(fit, _)| fit).min();
        matches.into_iter().filter(|&(fit, _)| Some(fit) == best).map(|(_, node)| node).collect()
    }

    /// Whether a valid chain is to be recorded for its member. Anybody can admit a key that is in already,
    /// so a chain that still holds is replaced only if the member itself shows the new one.
    pub(crate) fn prefers(&self, chain: &Chain, shown_by: ShownBy) -> bool {
        if chain.member() == self.own.member() {
            return false;
        }
        let tenure = self.tenure(chain);
        let Some((old, old_tenure)) = self.get(chain.member()) else { return tenure != Tenure::Revoked };
        let is_own_choice = shown_by == ShownBy::ItsMember && tenure == Tenure::Member;
        old.chain != *chain && (tenure < old_tenure || is_own_choice)
    }

    pub(crate) fn is_full(&self) -> bool {
        self.members.len() >= MAX_MEMBERS
    }

    /// Gives the node whose place a newcomer gets in a full roster, if there is one.
    /// Members that the operator has named in the settings keep their places, unless they are revoked.
    pub(crate) fn displaced_by(&self, newcomer: &Chain, is_named: impl Fn(NodeId) -> bool) -> Option<NodeId> {
        if let Some((revoked, ..)) = self.all().find(|&(.., tenure)| tenure == Tenure::Revoked) {
            return Some(revoked);
        }
        let others = self.all().filter(|&(node, ..)| !is_named(node)).map(|(_, member, _)| &member.chain);
        let claims = others.chain([newcomer]).map(|chain| Claim::new(chain, 1)).collect();
        greediest(claims, newcomer.member()).filter(|&node| node != newcomer.member())
    }

    pub(crate) fn insert(&mut self, member: Member) {
        let tenure = self.tenure(&member.chain);
        self.members.insert(member.chain.member(), (Box::new(member), tenure));
    }

    pub(crate) fn remove(&mut self, node: NodeId) {
        self.members.remove(&node);
        self.profiles.remove(&node);
        self.pledges.remove(&node);
    }

    pub(crate) fn set_profile(&mut self, node: NodeId, position: Position, profile: Profile) {
        if self.profiles.get(&node).is_none_or(|(old, _)| *old < position) {
            self.profiles.insert(node, (position, Box::new(profile)));
        }
    }

    pub(crate) fn set_pledge(&mut self, node: NodeId, position: Position, pledge: Option<Pledge>) {
        if self.pledges.get(&node).is_none_or(|(old, _)| *old < position) {
            self.pledges.insert(node, (position, pledge));
        }
    }

    pub(super) fn set_council(&mut self, council: Council) {
        self.council = council;
        self.update_tenures();
    }

    /// Changes the revokes in force, and works out every member's tenure again.
    pub(crate) fn change_revokes(&mut self, change: impl FnOnce(&mut Revocations)) {
        change(&mut self.revocations);
        self.update_tenures();
    }

    /// Names the members whose revokes do not count here. Gives whether that set has changed.
    pub(crate) fn set_blocked(&mut self, mut blocked: BTreeSet<NodeId>) -> bool {
        blocked.remove(&self.own.member());
        let is_changed = self.revocations.ignore(blocked);
        if is_changed {
            self.update_tenures();
        }
        is_changed
    }

    fn update_tenures(&mut self) {
        self.revocations.follow_council(&self.council);
        self.revocations.follow_successions(self.members.values().map(|(member, _)| &member.chain).chain([&self.own]));
        for (member, tenure) in self.members.values_mut() {
            *tenure = self.revocations.tenure(&member.chain);
        }
    }

    /// Gives the position of the first notice, at or after `after`, by which a node left. It may have joined again since.
    pub(crate) fn next_leave(&self, node: NodeId, after: Position) -> Option<Position> {
        let steps = self.chains().filter(|chain| chain.nodes().any(|other| other == node)).flat_map(Chain::steps);
        let admits = steps.filter(|&(other, _)| other == node).map(|(_, admit)| admit);
        let leaves = admits.filter_map(|admit| self.revocations.left_at(node, admit));
        leaves.filter(|&left_at| left_at >= after).min()
    }

    /// Whether a chain's member is no steward, and came in through this node: under an admit that this node has not
    /// given up, or under an earlier key of this node's.
    pub fn can_revoke(&self, chain: &Chain) -> bool {
        let own = self.own.member();
        let is_held = |(node, admit)| node == own && self.revocations.left_at(own, admit).is_none();
        let is_inherited = |(node, _)| node != own && self.is_in() && self.own.keys().any(|key| key == node);
        let is_out_of_reach = chain.place() == self.own.place() || self.council.seats().contains_key(&chain.place());
        !is_out_of_reach && chain.steps().into_iter().any(|step| is_held(step) || is_inherited(step))
    }

    /// The nodes that came in through an admit and have not been revoked, each with the next admit on its chain.
    pub fn descendants(&self, admit: AdmitHash) -> impl Iterator<Item = (NodeId, AdmitHash)> {
        self.all().filter(|&(.., tenure)| tenure != Tenure::Revoked).filter_map(move |(node, member, _)| {
            let admits = member.chain.steps().into_iter().map(|(_, admit)| admit);
            let next_admit = admits.skip_while(|&other| other != admit).nth(1)?;
            Some((node, next_admit))
        })
    }

    /// Makes a revoke of an admit that all its [`descendants`](Self::descendants) survive.
    pub(crate) fn revoke_sparing_invited(&self, admit: AdmitHash) -> Revoke {
        let mut survivors: Vec<_> = self.descendants(admit).map(|(_, child)| child).collect();
        survivors.sort_unstable();
        survivors.dedup();
        Revoke { admit, survivors }
    }
}
