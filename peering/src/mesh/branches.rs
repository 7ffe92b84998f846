//! Shares out what is scarce along the chains of invitations, so that one branch cannot starve the rest.
//!
//! A member can make any number of keys, but they all hang under its own admit. So whoever has to give way is found
//! from the founder down, by going each time into the branch that has taken the most.

use std::collections::BTreeMap;

use compeer_protocol::mesh::{Chain, NodeId};

/// What one member takes, or asks for.
pub(super) struct Claim {
    /// From the founder to the member.
    path: Vec<NodeId>,
    amount: usize,
}

impl Claim {
    pub(super) fn new(chain: &Chain, amount: usize) -> Self {
        Self { path: chain.nodes().collect(), amount }
    }
}

/// Compared by amount first. Of equal branches the one that asks gives way, so that two never displace each other in turn.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Load {
    amount: usize,
    is_asking: bool,
}

/// The member that has to give way when `asking` wants more. What that one asks for must be among the claims.
pub(super) fn greediest(mut claims: Vec<Claim>, asking: NodeId) -> Option<NodeId> {
    let mut depth = 0;
    loop {
        // `None` stands for the member at which the branches part.
        let mut branches = BTreeMap::<Option<NodeId>, Load>::new();
        for claim in &claims {
            let load = branches.entry(claim.path.get(depth).copied()).or_default();
            load.amount += claim.amount;
            load.is_asking |= claim.path.last() == Some(&asking);
        }
        let (heaviest, _) = branches.into_iter().max_by(|a, b| a.1.cmp(&b.1))?;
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
