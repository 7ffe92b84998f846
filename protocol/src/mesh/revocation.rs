//! Decides who is still a member. The answer depends on which revokes are known, and not on the order in which they
//! arrived.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    council::Council,
    decision::{Act, AdmitTag},
    identity::NodeId,
    membership::{AdmitHash, Chain},
    notice::Position,
};

/// A statement that ends a membership. It counts if its issuer is earlier on the member's chain, or is the member
/// itself, who thereby leaves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revoke {
    /// The admit that is ended.
    pub admit: AdmitHash,
    /// The admits, issued by the member who is removed, that are to stay valid. All its other admits end too.
    pub survivors: Vec<AdmitHash>,
}

/// Whether the node at the end of a chain is still a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tenure {
    /// The node is a member.
    Member,
    /// The node has left. It is sent nothing more, but the notices that it has issued still count.
    Left,
    /// The node's membership was revoked. It is sent nothing more, and none of its notices count.
    Revoked,
}

/// All the revokes that a node knows of.
#[derive(Debug, Clone, Default)]
pub struct Revocations {
    by_admit: BTreeMap<AdmitHash, Vec<IssuedRevoke>>,
    /// The nodes whose revokes can end no membership but their own.
    ignored: BTreeSet<NodeId>,
    /// The stewards' places and keys. No revoke by a single member counts against them.
    stewards: BTreeSet<NodeId>,
    /// The places that the stewards have revoked, each with the admits that it has issued and that stay valid.
    revoked_by_stewards: BTreeMap<NodeId, BTreeSet<AdmitTag>>,
    /// For each key that has been replaced, its member's later keys with their admits.
    heirs: BTreeMap<NodeId, Vec<(NodeId, AdmitHash)>>,
}

#[derive(Debug, Clone)]
struct IssuedRevoke {
    issuer: NodeId,
    position: Position,
    survivors: Vec<AdmitHash>,
}

/// A node on a chain that may revoke the nodes after it.
struct Ancestor {
    node: NodeId,
    /// The position of the notice by which the node left, if it has. Its later revokes do not count.
    left_at: Option<Position>,
}

impl Ancestor {
    fn has_issued(&self, revoke: &IssuedRevoke) -> bool {
        revoke.issuer == self.node && self.left_at.is_none_or(|left_at| revoke.position <= left_at)
    }
}

impl Revocations {
    /// Records a revoke as if it came before all its issuer's other notices. The caller must have checked the
    /// signature.
    pub fn add(&mut self, issuer: NodeId, revoke: Revoke) {
        self.add_at(issuer, Position::default(), revoke);
    }

    /// Records a revoke, with its position among its issuer's notices. The caller must have checked the signature.
    ///
    /// If the issuer had left before that position, the revoke has no effect on the chains that run through the admit
    /// which it gave up.
    pub fn add_at(&mut self, issuer: NodeId, position: Position, revoke: Revoke) {
        self.by_admit.entry(revoke.admit).or_default().push(IssuedRevoke {
            issuer,
            position,
            survivors: revoke.survivors,
        });
    }

    /// Removes a revoke that [`add_at`](Self::add_at) recorded.
    pub fn remove(&mut self, issuer: NodeId, position: Position, admit: AdmitHash) {
        let Some(revokes) = self.by_admit.get_mut(&admit) else { return };
        revokes.retain(|revoke| revoke.issuer != issuer || revoke.position != position);
        if revokes.is_empty() {
            self.by_admit.remove(&admit);
        }
    }

    /// Sets the nodes whose revokes can end no membership but their own. Returns whether that set has changed.
    pub fn ignore(&mut self, issuers: BTreeSet<NodeId>) -> bool {
        let is_changed = self.ignored != issuers;
        self.ignored = issuers;
        is_changed
    }

    /// Returns the position of the first notice by which a node gave up this admit of its own, if it has done so.
    pub fn left_at(&self, node: NodeId, admit: AdmitHash) -> Option<Position> {
        self.revokes_of(admit).filter(|revoke| revoke.issuer == node).map(|revoke| revoke.position).min()
    }

    fn revokes_of(&self, admit: AdmitHash) -> impl Iterator<Item = &IssuedRevoke> {
        self.by_admit.get(&admit).into_iter().flatten()
    }

    /// Takes in the stewards and their revokes. A revoke that needed an ignored node's vote does not count.
    pub fn follow_council(&mut self, council: &Council) {
        self.stewards = council.seats().iter().flat_map(|(&place, &key)| [place, key]).collect();
        self.revoked_by_stewards.clear();
        for decision in council.line() {
            if let Act::Revoke { place, .. } = decision.act
                && !decision.votes.iter().any(|vote| self.ignored.contains(&vote.voter))
            {
                self.revoked_by_stewards.insert(place, decision.spared());
            }
        }
    }

    /// Acts as if the stewards had revoked a member, until the next [`follow_council`](Self::follow_council).
    pub fn suppose_revoked(&mut self, place: NodeId, spared: Vec<AdmitTag>) {
        self.stewards.remove(&place);
        self.revoked_by_stewards.insert(place, spared.into_iter().collect());
    }

    /// Lets each of these members revoke whomever it has invited under its earlier keys.
    pub fn follow_successions<'a>(&mut self, chains: impl Iterator<Item = &'a Chain>) {
        self.heirs.clear();
        let mut heirs = BTreeMap::<_, Vec<_>>::new();
        for chain in chains.filter(|chain| chain.place() != chain.member()) {
            if self.tenure(chain) != Tenure::Revoked && !chain.keys().any(|key| self.ignored.contains(&key)) {
                for earlier in chain.keys().skip(1) {
                    heirs.entry(earlier).or_default().push((chain.member(), chain.hash()));
                }
            }
        }
        self.heirs = heirs;
    }

    /// Decides whether a chain's node is still a member. The caller must have checked the chain's signatures.
    pub fn tenure(&self, chain: &Chain) -> Tenure {
        let mut tenure = Tenure::Member;
        if self.by_admit.is_empty() && self.revoked_by_stewards.is_empty() {
            return tenure;
        }
        let mut walk = Walk::default();
        for ((node, admit), is_succession) in chain.steps().into_iter().zip(chain.successions()) {
            walk.enter(admit, is_succession);
            tenure = self.judge(&mut walk, chain, node, admit);
        }
        tenure
    }

    /// Gives the tenure of the node that the walk has reached, and notes what follows from it for the next.
    fn judge<'a>(&'a self, walk: &mut Walk<'a>, chain: &Chain, node: NodeId, admit: AdmitHash) -> Tenure {
        if self.stewards.contains(&node) {
            walk.is_steward = true;
            walk.is_cut_off = false;
            walk.spared_by_stewards = None;
        }
        walk.is_ignored |= self.ignored.contains(&node);
        walk.spared_by_stewards = walk.spared_by_stewards.or(self.revoked_by_stewards.get(&node));
        if walk.is_cut_off || walk.spared_by_stewards.is_some() {
            return Tenure::Revoked;
        }
        if !walk.is_steward {
            let is_from_ancestor = |revoke: &&IssuedRevoke| walk.ancestors.iter().any(|one| one.has_issued(revoke));
            walk.binding = self.revokes_of(admit).filter(is_from_ancestor).collect();
            if !walk.binding.is_empty() {
                return Tenure::Revoked;
            }
        }

        let ancestor = Ancestor { node, left_at: self.left_at(node, admit) };
        let tenure = if ancestor.left_at.is_some() { Tenure::Left } else { Tenure::Member };
        if !walk.is_ignored {
            walk.binding = self.revokes_of(admit).filter(|revoke| ancestor.has_issued(revoke)).collect();
            walk.ancestors.push(ancestor);
            for &(heir, admit) in self.heirs.get(&node).into_iter().flatten() {
                if !chain.nodes().any(|other| other == heir) {
                    walk.ancestors.push(Ancestor { node: heir, left_at: self.left_at(heir, admit) });
                }
            }
        }
        tenure
    }
}

/// What is known while going along a chain from the founder.
#[derive(Default)]
struct Walk<'a> {
    ancestors: Vec<Ancestor>,
    /// These revokes have ended the previous admit. The next one is valid only if each lists it as a survivor.
    binding: Vec<&'a IssuedRevoke>,
    /// If the stewards have revoked the present member, these are its admits that stay valid.
    spared_by_stewards: Option<&'a BTreeSet<AdmitTag>>,
    /// Whether an admit so far has ended together with its issuer's.
    is_cut_off: bool,
    is_steward: bool,
    is_ignored: bool,
}

impl Walk<'_> {
    /// Moves on to the next admit. A new key is still the same member.
    fn enter(&mut self, admit: AdmitHash, is_succession: bool) {
        self.is_cut_off |= self.binding.iter().any(|revoke| !revoke.survivors.contains(&admit));
        self.binding.clear();
        if !is_succession {
            let spared = self.spared_by_stewards.take();
            self.is_cut_off |= spared.is_some_and(|spared| !spared.contains(&AdmitTag::of(admit)));
            self.is_steward = false;
            self.is_ignored = false;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Tenure::*, *};
    use crate::{
        day::Time,
        edition::Edition,
        mesh::{
            decision::{Decision, Vote},
            identity::Identity,
            membership::Grant,
        },
    };

    /// Returns the chains of five members, each admitted by the one before.
    fn line() -> Vec<Chain> {
        let node = |n| Identity::from_seed([n; 32]);
        let grant = Grant { edition: Edition::Raw, groups: Default::default() };
        let mut chains = vec![Chain::founded_by(node(0).id(), 0)];
        for n in 1..5 {
            chains.push(chains[usize::from(n) - 1].admit(&node(n - 1), node(n).id(), grant.clone(), Time(0)).unwrap());
        }
        chains
    }

    /// Returns each member's tenure after some revokes. A revoke is given as its issuer, the member that it removes,
    /// and whether the next member survives.
    fn tenures(line: &[Chain], revokes: &[(usize, usize, bool)]) -> Vec<Tenure> {
        let mut revocations = Revocations::default();
        for &(issuer, member, spares) in revokes {
            let survivors = line.get(member + 1).filter(|_| spares).map(Chain::hash).into_iter().collect();
            revocations.add(line[issuer].member(), Revoke { admit: line[member].hash(), survivors });
        }
        line.iter().map(|chain| revocations.tenure(chain)).collect()
    }

    #[test]
    fn a_revoke_counts_from_an_ancestor_that_is_not_revoked() {
        let line = line();
        for (revokes, expected) in [
            (&[(0, 2, false)][..], [Member, Member, Revoked, Revoked, Revoked]),
            (&[(1, 2, true)], [Member, Member, Revoked, Member, Member]),
            (&[(3, 2, false), (1, 0, false)], [Member; 5]),
            (&[(0, 0, true), (2, 2, true), (2, 4, false)], [Left, Member, Left, Member, Revoked]),
            // The revokes that a revoked member issues do not count.
            (&[(1, 2, true), (2, 3, false), (2, 2, false)], [Member, Member, Revoked, Member, Member]),
            (&[(1, 2, true), (0, 2, false)], [Member, Member, Revoked, Revoked, Revoked]),
        ] {
            assert_eq!(tenures(&line, revokes), expected, "{revokes:?}");
        }
    }

    #[test]
    fn nobody_is_put_out_by_one_who_has_left_or_is_ignored() {
        let line = line();
        let founder = line[0].member();
        let revoke = |member: usize, survivors| Revoke { admit: line[member].hash(), survivors };
        let at = |epoch| Position { epoch, id: 0 };
        let mut revocations = Revocations::default();
        revocations.add_at(founder, at(4), revoke(0, Vec::new()));
        revocations.add_at(founder, at(3), revoke(2, Vec::new()));
        revocations.add_at(founder, at(2), revoke(0, vec![line[1].hash()]));
        revocations.add_at(founder, at(1), revoke(4, Vec::new()));
        let tenures =
            |revocations: &Revocations| line.iter().map(|chain| revocations.tenure(chain)).collect::<Vec<_>>();
        assert_eq!(tenures(&revocations), [Left, Member, Member, Member, Revoked]);

        revocations.remove(founder, at(2), line[0].hash());
        assert_eq!(tenures(&revocations), [Left, Revoked, Revoked, Revoked, Revoked]);
        revocations.ignore([founder].into());
        assert_eq!(tenures(&revocations), [Left, Member, Member, Member, Member]);
    }

    /// Has the first three members of the line decide an act together, as far as they are stewards.
    fn decide(council: &mut Council, act: Act, spared: &[&Chain]) {
        let spared: Vec<_> = spared.iter().map(|chain| AdmitTag::of(chain.hash())).collect();
        let voters = (0..3).map(|n| Identity::from_seed([n; 32])).filter(|voter| council.has_key(voter.id()));
        let votes = voters.map(|voter| Vote::new(&voter, act, council.head(), 0, spared.clone())).collect();
        assert!(council.extend(Decision { after: council.head(), act, votes }));
    }

    #[test]
    fn only_the_stewards_revoke_a_steward_and_they_revoke_the_founder_too() {
        let line = line();
        let place = |n: usize| line[n].member();
        let mut revocations = Revocations::default();
        revocations.add(place(0), Revoke { admit: line[1].hash(), survivors: Vec::new() });
        revocations.add(place(0), Revoke { admit: line[2].hash(), survivors: Vec::new() });
        let mut council = Council::of(&line[0]);
        decide(&mut council, Act::Seat { place: place(2), key: place(2) }, &[]);
        let mut tenures_after = |act, spared: &[&Chain], blocked: &[NodeId]| {
            let mut council = council.clone();
            decide(&mut council, act, spared);
            revocations.ignore(blocked.iter().copied().collect());
            revocations.follow_council(&council);
            line.iter().map(|chain| revocations.tenure(chain)).collect::<Vec<_>>()
        };
        let revoke = |n, spares_invited| Act::Revoke { place: place(n), spares_invited };
        assert_eq!(tenures_after(revoke(4, false), &[], &[]), [Member, Revoked, Member, Member, Revoked]);
        assert_eq!(tenures_after(revoke(0, true), &[&line[1]], &[]), [Revoked, Member, Member, Member, Member]);
        assert_eq!(tenures_after(revoke(0, false), &[&line[1]], &[]), [Revoked, Revoked, Member, Member, Member]);
        assert_eq!(tenures_after(Act::Dismiss(place(2)), &[], &[]), [Member, Revoked, Revoked, Revoked, Revoked]);
        assert_eq!(tenures_after(revoke(4, false), &[], &[place(0)]), [Member; 5]);
    }

    #[test]
    fn a_new_key_revokes_whom_the_old_one_invited_and_a_thief_of_the_old_one_gets_nothing() {
        let line = line();
        let [old, new, thief] = [1, 8, 9].map(|n| Identity::from_seed([n; 32]));
        let [heir, stolen] = [&new, &thief].map(|key| line[1].hand_over(&old, key.id()).unwrap());
        let mut revocations = Revocations::default();
        revocations.add(old.id(), Revoke { admit: line[1].hash(), survivors: vec![line[2].hash(), heir.hash()] });
        revocations.add(new.id(), Revoke { admit: line[4].hash(), survivors: Vec::new() });
        revocations.add(thief.id(), Revoke { admit: line[2].hash(), survivors: Vec::new() });
        revocations.follow_successions([&heir, &stolen].into_iter());
        let tenures: Vec<_> = line.iter().chain([&heir, &stolen]).map(|chain| revocations.tenure(chain)).collect();
        assert_eq!(tenures, [Member, Left, Member, Member, Revoked, Member, Revoked]);
    }

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn order_does_not_matter_and_the_founder_has_the_last_word(
            revokes in prop::collection::vec((0..5usize, 0..5usize, any::<bool>()), 0..8),
            target in 1..5usize,
        ) {
            let (line, revokes) = (line(), [revokes, vec![(0, target, true)]].concat());
            let reversed: Vec<_> = revokes.iter().rev().copied().collect();
            prop_assert_eq!(tenures(&line, &revokes), tenures(&line, &reversed));
            prop_assert_eq!(tenures(&line, &revokes)[target], Revoked);
        }
    }
}
