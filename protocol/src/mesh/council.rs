//! Works out who the stewards are from a **line** of decisions, and which of two lines that have parted is to stand.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::{
    decision::{Act, Decision, DecisionHash, Vote},
    identity::NodeId,
    membership::Chain,
};
use crate::keeping_rules::KeepingRules;

/// A lone steward can sign a second line at any time, and give it any date. So after this long its decision is final.
const FINAL_AFTER_MS: u64 = 7 * 86_400_000;

/// The stewards of a federation, with the decisions that have made them so.
#[derive(Debug, Clone)]
pub struct Council {
    founder: NodeId,
    origin: DecisionHash,
    line: Vec<Decision>,
    head: DecisionHash,
    /// For each decision, and for the origin, the length of the line that ends with it.
    lengths: BTreeMap<DecisionHash, usize>,
    /// For each act, the length of the line when it was last decided.
    last_decided: BTreeMap<Act, usize>,
    /// For each key that has had to give up a seat, the length of the line when it last did.
    last_unseated: BTreeMap<NodeId, usize>,
    seats: BTreeMap<NodeId, NodeId>,
    revoked: BTreeSet<NodeId>,
    rules: KeepingRules,
}

/// What speaks for one decision of a line. Lines are compared decision by decision, and the fields in this order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Weight {
    /// Whether a lone steward has made the decision, and loses its seat on this line.
    has_lone_steward_gone: bool,
    lone_vote_cast_ms: Option<Reverse<u64>>,
    /// How many decisions several stewards have made in a row, from this one on.
    joint_decisions: usize,
    is_removal: bool,
    hash: Reverse<DecisionHash>,
}

impl Council {
    /// The most stewards at one time.
    pub const MAX_STEWARDS: usize = 9;
    /// The most decisions that a federation can make.
    pub const MAX_DECISIONS: usize = 1024;

    /// Makes the council that a chain's federation starts with, in which the founder is the only steward.
    pub fn of(chain: &Chain) -> Self {
        Self::first(chain.founder(), (*chain.federation().as_bytes()).into())
    }

    fn first(founder: NodeId, origin: DecisionHash) -> Self {
        Self {
            founder,
            origin,
            line: Vec::new(),
            head: origin,
            lengths: BTreeMap::from([(origin, 0)]),
            last_decided: BTreeMap::new(),
            last_unseated: BTreeMap::new(),
            seats: BTreeMap::from([(founder, founder)]),
            revoked: BTreeSet::new(),
            rules: KeepingRules::default(),
        }
    }

    /// Returns the decisions in force, oldest first.
    pub fn line(&self) -> &[Decision] {
        &self.line
    }

    /// Returns the hash of the latest decision.
    pub fn head(&self) -> DecisionHash {
        self.head
    }

    /// Returns each steward's place, with the key that it votes with.
    pub fn seats(&self) -> &BTreeMap<NodeId, NodeId> {
        &self.seats
    }

    /// Returns whether a key can vote.
    pub fn has_key(&self, key: NodeId) -> bool {
        self.seats.values().any(|&seated| seated == key)
    }

    /// Returns whether the stewards have revoked the member with this place.
    pub fn has_revoked(&self, place: NodeId) -> bool {
        self.revoked.contains(&place)
    }

    /// Returns how many votes a decision takes.
    pub fn majority(&self) -> usize {
        self.seats.len() / 2 + 1
    }

    /// Returns the rules for keeping the archive.
    pub fn rules(&self) -> KeepingRules {
        self.rules
    }

    /// Returns whether an act can be decided now.
    pub fn allows(&self, act: Act) -> bool {
        let is_possible = match act {
            Act::Seat { place, key } => {
                let has_room = self.seats.len() < Self::MAX_STEWARDS || self.seats.contains_key(&place);
                has_room && !self.has_key(key) && !self.has_revoked(place) && !self.has_revoked(key)
            }
            Act::Dismiss(place) => self.seats.contains_key(&place),
            Act::Revoke { place, .. } => !self.has_revoked(place),
            Act::Rules { copies, grace_s } => self.rules.with(copies, grace_s).is_valid(),
        };
        is_possible && self.line.len() < Self::MAX_DECISIONS
    }

    /// Returns whether a vote is a steward's, was cast on this line, and has not been used up by a decision since.
    pub fn counts(&self, act: Act, vote: &Vote) -> bool {
        let Some(&cast_at) = self.lengths.get(&vote.after) else { return false };
        let is_used = self.last_decided.get(&act).is_some_and(|&decided_at| decided_at > cast_at);
        self.has_key(vote.voter) && !is_used && vote.is_genuine_for(act)
    }

    /// Adds a decision to the line. Returns false, and changes nothing, unless it is valid as the next one.
    pub fn extend(&mut self, decision: Decision) -> bool {
        let Decision { after, act, ref votes } = decision;
        let voters: BTreeSet<_> = votes.iter().map(|vote| vote.voter).collect();
        let is_valid = after == self.head
            && self.allows(act)
            && voters.len() == votes.len()
            && votes.len() >= self.majority()
            && votes.iter().all(|vote| self.counts(act, vote));
        if !is_valid {
            return false;
        }
        self.head = decision.hash();
        self.line.push(decision);
        self.lengths.insert(self.head, self.line.len());
        self.last_decided.insert(act, self.line.len());
        if let Some(unseated) = self.apply(act) {
            self.last_unseated.insert(unseated, self.line.len());
        }
        true
    }

    /// Returns the key that the act takes a seat from, if any.
    fn apply(&mut self, act: Act) -> Option<NodeId> {
        match act {
            Act::Seat { place, key } => self.seats.insert(place, key),
            Act::Dismiss(place) => self.seats.remove(&place),
            Act::Revoke { place, .. } => {
                self.revoked.insert(place);
                self.seats.remove(&place)
            }
            Act::Rules { copies, grace_s } => {
                self.rules = self.rules.with(copies, grace_s);
                None
            }
        }
    }

    /// Considers the line that ends with the last of these decisions. Those before it may be among the others, or in
    /// this council's own line. Returns the council that results, if that line is valid and is to stand.
    pub fn consider(&self, offered: &[Decision], now_ms: u64) -> Option<Self> {
        let mut by_hash: BTreeMap<_, _> = offered.iter().map(|decision| (decision.hash(), decision)).collect();
        let mut branch = Vec::new();
        let mut hash = offered.last()?.hash();
        while !self.lengths.contains_key(&hash) {
            let decision = by_hash.remove(&hash)?;
            branch.push(decision);
            hash = decision.after;
        }
        let shared = self.lengths[&hash];
        if branch.is_empty() || self.is_final(shared, now_ms) {
            return None;
        }

        let mut rival = Self::first(self.founder, self.origin);
        for decision in self.line[..shared].iter().chain(branch.into_iter().rev()) {
            if !rival.extend(decision.clone()) {
                return None;
            }
        }
        if rival.weights() > self.weights() { Some(rival) } else { None }
    }

    fn is_final(&self, position: usize, now_ms: u64) -> bool {
        let Some(vote) = self.line.get(position).and_then(Decision::lone_vote) else { return false };
        self.is_unseated_after(vote.voter, position) || now_ms.saturating_sub(vote.cast_ms) > FINAL_AFTER_MS
    }

    fn is_unseated_after(&self, key: NodeId, position: usize) -> bool {
        self.last_unseated.get(&key).is_some_and(|&length| length > position)
    }

    fn weights(&self) -> Vec<Weight> {
        let mut weights = Vec::new();
        let mut joint_decisions = 0;
        for (position, decision) in self.line.iter().enumerate().rev() {
            let lone_vote = decision.lone_vote();
            joint_decisions = if lone_vote.is_some() { 0 } else { joint_decisions + 1 };
            weights.push(Weight {
                has_lone_steward_gone: lone_vote.is_some_and(|vote| self.is_unseated_after(vote.voter, position)),
                lone_vote_cast_ms: lone_vote.map(|vote| Reverse(vote.cast_ms)),
                joint_decisions,
                is_removal: matches!(decision.act, Act::Dismiss(_) | Act::Revoke { .. }),
                hash: Reverse(decision.hash()),
            });
        }
        weights.reverse();
        weights
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::mesh::identity::Identity;

    const NOW_MS: u64 = 1000;

    fn node(n: u8) -> Identity {
        Identity::from_seed([n; 32])
    }

    fn seat(n: u8) -> Act {
        Act::Seat { place: node(n).id(), key: node(n).id() }
    }

    fn revoke(n: u8) -> Act {
        Act::Revoke { place: node(n).id(), spares_invited: false }
    }

    fn copies(count: u8) -> Act {
        Act::Rules { copies: Some(count), grace_s: None }
    }

    fn decision(council: &Council, act: Act, voters: &[u8], cast_ms: u64) -> Decision {
        let vote = |&n: &u8| Vote::new(&node(n), act, council.head(), cast_ms, Vec::new());
        Decision { after: council.head(), act, votes: voters.iter().map(vote).collect() }
    }

    fn after(council: &Council, cast_ms: u64, steps: &[(Act, &[u8])]) -> Council {
        let mut council = council.clone();
        for (act, voters) in steps {
            assert!(council.extend(decision(&council, *act, voters, cast_ms)), "{act:?}");
        }
        council
    }

    fn founded() -> Council {
        Council::of(&Chain::founded_by(node(0).id(), 0))
    }

    fn of_three() -> Council {
        after(&founded(), 100, &[(seat(1), &[0]), (seat(2), &[0, 1])])
    }

    #[test]
    fn a_decision_takes_the_unused_votes_of_a_majority() {
        let mut council = of_three();
        for voters in [&[0][..], &[0, 0], &[0, 3], &[]] {
            assert!(!council.extend(decision(&council, copies(2), voters, 200)), "{voters:?}");
        }
        let two = decision(&council, copies(2), &[1, 2], 200);
        assert!(!council.extend(Decision { act: copies(1), ..two.clone() }));

        // Votes stay good while something else is decided, but only for one decision.
        council = after(&council, 200, &[(copies(4), &[0, 1])]);
        assert!(council.extend(Decision { after: council.head(), ..two.clone() }));
        assert!(!council.extend(Decision { after: council.head(), ..two }));
        assert_eq!(council.rules().copies, 2);
    }

    #[test]
    fn a_founder_cannot_take_back_what_it_has_shared() {
        let shared = of_three();
        let stands = |council: &Council, cast_ms, now_ms| {
            let second = after(&founded(), cast_ms, &[(copies(1), &[0]), (copies(2), &[0]), (seat(9), &[0])]);
            council.consider(second.line(), now_ms).is_none()
        };
        assert!(stands(&shared, 101, NOW_MS));
        // A backdated line wins only in the first week, and only while the founder has its seat.
        assert!(!stands(&shared, 99, NOW_MS));
        assert!(stands(&shared, 99, NOW_MS + FINAL_AFTER_MS));
        assert!(stands(&after(&shared, 200, &[(revoke(0), &[1, 2])]), 99, NOW_MS));
    }

    #[test]
    fn the_longer_line_stands_and_of_two_equal_ones_that_with_a_removal() {
        let start = after(&of_three(), 200, &[(seat(3), &[0, 1]), (seat(4), &[0, 1, 2])]);
        let appointing = after(&start, 300, &[(seat(5), &[0, 1, 2])]);
        let removing = after(&start, 300, &[(revoke(4), &[1, 2, 3])]);
        let longer = after(&appointing, 300, &[(copies(2), &[0, 1, 2, 5])]);
        for (loser, winner) in [(&appointing, &removing), (&removing, &longer), (&start, &longer)] {
            assert_eq!(loser.consider(winner.line(), NOW_MS).map(|council| council.head()), Some(winner.head()));
            assert!(winner.consider(loser.line(), NOW_MS).is_none());
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(60))]

        /// Each step extends any of the lines so far.
        #[test]
        fn the_order_in_which_lines_are_heard_does_not_matter(
            steps in prop::collection::vec((any::<prop::sample::Index>(), 0..4u8, 0..6u8), 1..14),
            order in Just(Vec::from_iter(0..14usize)).prop_shuffle(),
        ) {
            let mut lines = vec![of_three()];
            for (parent, kind, n) in steps {
                let mut council = parent.get(&lines).clone();
                let act = [seat(n), Act::Dismiss(node(n).id()), revoke(n), copies(n)][usize::from(kind)];
                let voters: Vec<_> = (0..6).filter(|&n| council.has_key(node(n).id())).collect();
                if council.extend(decision(&council, act, &voters, 200)) && council.seats().len() > 1 {
                    lines.push(council);
                }
            }
            let hear = |council: Council, other: &Council| council.consider(other.line(), NOW_MS).unwrap_or(council);
            let shuffled = order.iter().filter_map(|&position| lines.get(position));
            prop_assert_eq!(shuffled.fold(founded(), hear).head(), lines.iter().fold(founded(), hear).head());
        }
    }
}
