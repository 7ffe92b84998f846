//! Who is still a member. The answer depends on the revokes known, and not on the order in which they came.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{AdmitHash, Chain, NodeId, Position};

/// Ends an admit. It counts if it comes from someone earlier on the chain, or from the member itself, who leaves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revoke {
    /// Which.
    pub admit: AdmitHash,
    /// Those of that member's own admits that still hold.
    pub survivors: Vec<AdmitHash>,
}

/// What has become of a chain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tenure {
    /// It holds.
    Member,
    /// Its member gets nothing more, but what it has said stands.
    Left,
    /// Its member gets nothing more, and nothing that it has said stands.
    Revoked,
}

/// Revokes, by the admit that they end.
#[derive(Debug, Default)]
pub struct Revocations {
    by_admit: BTreeMap<AdmitHash, Vec<Issued>>,
    ignored: BTreeSet<NodeId>,
}

#[derive(Debug)]
struct Issued {
    issuer: NodeId,
    position: Position,
    survivors: Vec<AdmitHash>,
}

/// A node whose revokes count further down a chain.
struct Elder {
    node: NodeId,
    left_at: Option<Position>,
}

impl Elder {
    fn has_issued(&self, revoke: &Issued) -> bool {
        revoke.issuer == self.node && self.left_at.is_none_or(|left_at| revoke.position <= left_at)
    }
}

impl Revocations {
    /// Takes a revoke whose signature has been checked, as one of its issuer's first notices.
    pub fn add(&mut self, issuer: NodeId, revoke: Revoke) {
        self.add_at(issuer, Position::default(), revoke);
    }

    /// Takes a revoke whose signature has been checked. It counts for nothing under an admit that its issuer had left by then.
    pub fn add_at(&mut self, issuer: NodeId, position: Position, revoke: Revoke) {
        self.by_admit.entry(revoke.admit).or_default().push(Issued { issuer, position, survivors: revoke.survivors });
    }

    /// Undoes [`add_at`](Self::add_at).
    pub fn remove(&mut self, issuer: NodeId, position: Position, admit: AdmitHash) {
        let Some(revokes) = self.by_admit.get_mut(&admit) else { return };
        revokes.retain(|revoke| revoke.issuer != issuer || revoke.position != position);
        if revokes.is_empty() {
            self.by_admit.remove(&admit);
        }
    }

    /// Names the nodes that can end no membership but their own. Gives whether they are others than before.
    pub fn ignore(&mut self, issuers: BTreeSet<NodeId>) -> bool {
        let is_changed = self.ignored != issuers;
        self.ignored = issuers;
        is_changed
    }

    /// Where a node first gave up an admit of its own, if it has.
    pub fn left_at(&self, node: NodeId, admit: AdmitHash) -> Option<Position> {
        self.of(admit).filter(|revoke| revoke.issuer == node).map(|revoke| revoke.position).min()
    }

    fn of(&self, admit: AdmitHash) -> impl Iterator<Item = &Issued> {
        self.by_admit.get(&admit).into_iter().flatten()
    }

    /// Judges a chain whose signatures have been checked.
    pub fn tenure(&self, chain: &Chain) -> Tenure {
        let mut tenure = Tenure::Member;
        if self.by_admit.is_empty() {
            return tenure;
        }
        let mut elders: Vec<Elder> = Vec::new();
        // The revokes that ended the admit before. The next one holds only if it survives them all.
        let mut binding: Vec<&Issued> = Vec::new();
        for (node, admit) in chain.steps() {
            if binding.iter().any(|revoke| !revoke.survivors.contains(&admit)) {
                return Tenure::Revoked;
            }
            binding = self.of(admit).filter(|revoke| elders.iter().any(|elder| elder.has_issued(revoke))).collect();
            if !binding.is_empty() {
                tenure = Tenure::Revoked;
                continue;
            }
            let elder = Elder { node, left_at: self.left_at(node, admit) };
            tenure = if elder.left_at.is_some() { Tenure::Left } else { Tenure::Member };
            if !self.ignored.contains(&node) {
                binding = self.of(admit).filter(|revoke| elder.has_issued(revoke)).collect();
                elders.push(elder);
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
        Edition, Time,
        mesh::{Grant, Identity},
    };

    /// Five members, each admitted by the one before.
    fn line() -> Vec<Chain> {
        let (node, grant) =
            (|n| Identity::from_seed([n; 32]), Grant { edition: Edition::Raw, groups: Default::default() });
        let mut chains = vec![Chain::founded_by(node(0).id(), 0)];
        for n in 1..5 {
            chains.push(chains[usize::from(n) - 1].admit(&node(n - 1), node(n).id(), grant.clone(), Time(0)).unwrap());
        }
        chains
    }

    /// Each revoke is an issuer, a member, and whether the next member survives.
    fn tenures(line: &[Chain], revokes: &[(usize, usize, bool)]) -> Vec<Tenure> {
        let mut revocations = Revocations::default();
        for &(issuer, member, spares) in revokes {
            let survivors = line.get(member + 1).filter(|_| spares).map(Chain::hash).into_iter().collect();
            revocations.add(line[issuer].member(), Revoke { admit: line[member].hash(), survivors });
        }
        line.iter().map(|chain| revocations.tenure(chain)).collect()
    }

    #[test]
    fn a_revoke_counts_from_an_elder_in_good_standing() {
        let line = line();
        for (revokes, expected) in [
            (&[(0, 2, false)][..], [Member, Member, Revoked, Revoked, Revoked]),
            (&[(1, 2, true)], [Member, Member, Revoked, Member, Member]),
            (&[(3, 2, false), (1, 0, false)], [Member; 5]),
            (&[(0, 0, true), (2, 2, true), (2, 4, false)], [Left, Member, Left, Member, Revoked]),
            // A revoked member can take nobody with it.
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
