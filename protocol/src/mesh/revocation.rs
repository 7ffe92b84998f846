//! Decides who is still a member. The answer depends on which revokes are known, and not on the order in which they
//! arrived.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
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
#[derive(Debug, Default)]
pub struct Revocations {
    by_admit: BTreeMap<AdmitHash, Vec<IssuedRevoke>>,
    /// The nodes whose revokes can end no membership but their own.
    ignored: BTreeSet<NodeId>,
}

#[derive(Debug)]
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

    /// Decides whether a chain's node is still a member. The caller must have checked the chain's signatures.
    pub fn tenure(&self, chain: &Chain) -> Tenure {
        let mut tenure = Tenure::Member;
        if self.by_admit.is_empty() {
            return tenure;
        }
        let mut ancestors: Vec<Ancestor> = Vec::new();
        // These revokes ended the previous admit on the chain. The next admit is valid only if each lists it as a survivor.
        let mut binding: Vec<&IssuedRevoke> = Vec::new();
        for (node, admit) in chain.steps() {
            if binding.iter().any(|revoke| !revoke.survivors.contains(&admit)) {
                return Tenure::Revoked;
            }
            let is_from_ancestor =
                |revoke: &&IssuedRevoke| ancestors.iter().any(|ancestor| ancestor.has_issued(revoke));
            binding = self.revokes_of(admit).filter(is_from_ancestor).collect();
            if !binding.is_empty() {
                tenure = Tenure::Revoked;
                continue;
            }
            let ancestor = Ancestor { node, left_at: self.left_at(node, admit) };
            tenure = if ancestor.left_at.is_some() { Tenure::Left } else { Tenure::Member };
            if !self.ignored.contains(&node) {
                binding = self.revokes_of(admit).filter(|revoke| ancestor.has_issued(revoke)).collect();
                ancestors.push(ancestor);
            }
        }
        tenure
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Tenure::*, *};
    use crate::{
        day::Time,
        edition::Edition,
        mesh::{identity::Identity, membership::Grant},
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
