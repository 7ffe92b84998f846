//! Who is still a member. The answer depends on the revokes known, and not on their order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{AdmitHash, Chain, NodeId};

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

/// Revokes, each with its issuer.
#[derive(Debug, Default)]
pub struct Revocations(BTreeMap<AdmitHash, Vec<(NodeId, Vec<AdmitHash>)>>);

impl Revocations {
    /// Takes a revoke whose signature has been checked.
    pub fn add(&mut self, issuer: NodeId, revoke: Revoke) {
        self.0.entry(revoke.admit).or_default().push((issuer, revoke.survivors));
    }

    /// Judges a chain whose signatures have been checked.
    pub fn tenure(&self, chain: &Chain) -> Tenure {
        if self.0.is_empty() {
            return Tenure::Member;
        }
        let (mut elders, mut tenure, mut binding) = (Vec::new(), Tenure::Member, Vec::<&Vec<AdmitHash>>::new());
        for (node, admit) in chain.steps() {
            if binding.iter().any(|survivors| !survivors.contains(&admit)) {
                return Tenure::Revoked;
            }
            let issued_by = |issuers: &[NodeId]| -> Vec<_> {
                let revokes = self.0.get(&admit).into_iter().flatten();
                revokes.filter(|(issuer, _)| issuers.contains(issuer)).map(|(_, survivors)| survivors).collect()
            };
            (binding, tenure) = (issued_by(&elders), Tenure::Revoked);
            if binding.is_empty() {
                binding = issued_by(&[node]);
                tenure = if binding.is_empty() { Tenure::Member } else { Tenure::Left };
                elders.push(node);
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
