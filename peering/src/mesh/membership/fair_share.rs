//! Shares out scarce room along the chains of invitations, so that one branch of members cannot starve the rest.
//!
//! A member can make any number of keys, but they all hang under its own admit. So the member that has to give way is
//! found from the founder down, by going each time into the branch that has taken the most.

use std::collections::BTreeMap;

use compeer_protocol::mesh::{Chain, NodeId};

/// The room that one member takes, or asks for.
pub(crate) struct Claim {
    /// The chain of inviters from the founder to the member itself.
    path: Vec<NodeId>,
    amount: usize,
}

impl Claim {
    pub(crate) fn new(chain: &Chain, amount: usize) -> Self {
        Self { path: chain.nodes().collect(), amount }
    }
}

/// The room that one branch takes. Of equal branches the one that asks counts as heavier, so that two never displace
/// each other in turn.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Load {
    amount: usize,
    is_asking: bool,
}

/// Gives the member that has to give way when `asking` wants more room. Its request must be among the claims.
pub(crate) fn greediest(mut claims: Vec<Claim>, asking: NodeId) -> Option<NodeId> {
    let mut depth = 0;
    loop {
        // The key `None` stands for the member at which the branches part.
        let mut branches = BTreeMap::<Option<NodeId>, Load>::new();
        for claim in &claims {
            let load = branches.entry(claim.path.get(depth).copied()).or_default();
            load.amount += claim.amount;
            load.is_asking |= claim.path.last() == Some(&asking);
        }
        let (heaviest, _) = branches.into_iter().max_by(|(_, a), (_, b)| a.cmp(b))?;
        claims.retain(|claim| claim.path.get(depth).copied() == heaviest);
        if heaviest.is_none() {
            return claims.first()?.path.last().copied();
        }
        depth += 1;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn node(n: u8) -> NodeId {
        [n; 32].into()
    }

    fn claim(path: &[u8], amount: usize) -> Claim {
        Claim { path: path.iter().copied().map(node).collect(), amount }
    }

    #[test]
    fn of_equals_the_one_who_asks_gives_way() {
        for asking in [1, 2] {
            assert_eq!(greediest(vec![claim(&[0, 1], 5), claim(&[0, 2], 5)], node(asking)), Some(node(asking)));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        /// Member 2 floods through keys of its own. Each of the others has more than any one of those keys.
        #[test]
        fn a_flood_pays_for_itself_however_it_is_spread(inviters in prop::collection::vec(any::<prop::sample::Index>(), 31..99)) {
            let mut flood = vec![vec![0, 1, 2]];
            for (inviter, key) in inviters.iter().zip(100..) {
                flood.push([inviter.get(&flood), &[key][..]].concat());
            }
            let others = [&[0][..], &[0, 1], &[0, 1, 3], &[0, 4], &[0, 4, 5]].map(|path| claim(path, 15));
            let claims = flood.iter().map(|path| claim(path, 1)).chain(others).collect();
            let loser = greediest(claims, node(3)).unwrap();
            prop_assert!(loser == node(2) || loser >= node(100));
        }
    }
}
