//! Reads the stewards' business from the notices: the open votes, and who passes the decisions on.

use std::collections::{BTreeMap, BTreeSet};

use compeer_protocol::mesh::{Act, Council, Decision, NodeId, Tenure, Vote};

use super::{kinds::Body, table::NoticeTable};
use crate::mesh::membership::roster::Roster;

/// For each act that can still be decided, the vote of each steward who is for it.
pub(crate) type Motions = BTreeMap<Act, BTreeMap<NodeId, Vote>>;

pub(crate) fn open_motions(council: &Council, table: &NoticeTable) -> Motions {
    let mut motions = Motions::new();
    for &steward in council.seats().values() {
        let mut votes = BTreeMap::new();
        for (_, body) in table.bodies_of(steward) {
            match body {
                Body::Vote(act, vote) if vote.voter == steward && council.counts(act, &vote) => {
                    votes.insert(act, vote);
                }
                Body::Withdrawal => votes.clear(),
                _ => {}
            }
        }
        for (act, vote) in votes.into_iter().filter(|&(act, _)| council.allows(act)) {
            motions.entry(act).or_default().insert(steward, vote);
        }
    }
    motions
}

/// Makes a decision of a motion that has a majority, if there is one. Removals come first, since they rank higher.
pub(super) fn next_decision(council: &Council, motions: Motions) -> Option<Decision> {
    let carried = motions.into_iter().filter(|(_, votes)| votes.len() >= council.majority());
    let (act, votes) = carried.min_by_key(|(act, _)| !matches!(act, Act::Dismiss(_) | Act::Revoke { .. }))?;
    // A steward that is being revoked must not get to name further members who are to stay, if others are enough.
    let is_target = |voter| matches!(act, Act::Revoke { place, .. } if council.seats().get(&place) == Some(&voter));
    let mut votes = Vec::from_iter(votes.into_values());
    votes.sort_by_key(|vote| is_target(vote.voter));
    votes.truncate(council.majority());
    Some(Decision { after: council.head(), act, votes })
}

/// Finds a steward that has replaced its key and asks for its seat, and for which this node has not yet voted.
///
/// A steward must not escape its dismissal in this way, so a node that has voted for that does not second the move.
pub(super) fn move_to_second(roster: &Roster, motions: &Motions) -> Option<Act> {
    let has_own_vote = |act| motions.get(&act).is_some_and(|votes| votes.contains_key(&roster.own().member()));
    let is_to_be_seconded = |act: Act, voters: &BTreeMap<NodeId, Vote>| {
        let Act::Seat { place, key } = act else { return false };
        let Some(&old_key) = roster.council().seats().get(&place) else { return false };
        let has_handed_over = roster.get(old_key).is_some_and(|(_, tenure)| tenure == Tenure::Left)
            && roster.get(key).is_some_and(|(heir, tenure)| tenure != Tenure::Revoked && heir.chain.place() == place);
        let removals = [true, false].map(|spares_invited| Act::Revoke { place, spares_invited });
        let is_opposed = removals.into_iter().chain([Act::Dismiss(place)]).any(has_own_vote);
        has_handed_over && voters.contains_key(&old_key) && !is_opposed && !has_own_vote(act)
    };
    motions.iter().find(|(act, voters)| is_to_be_seconded(**act, voters)).map(|(&act, _)| act)
}

/// The decisions among a sender's notices. The last is the latest on the sender's line.
pub(super) fn decisions_of(table: &NoticeTable, sender: NodeId) -> Vec<Decision> {
    let mut decisions = BTreeMap::new();
    // The notices of one set are kept in the order in which they arrived, which need not be the sender's.
    for notice in table.sent_by(sender) {
        if let Some(Body::Decision(decision)) = Body::of(notice) {
            decisions.insert(notice.position(), decision);
        }
    }
    decisions.into_values().collect()
}

/// The decisions that a sender must add to its notices, for those to give a newcomer the council's whole line.
pub(super) fn unsent_by(council: &Council, table: &NoticeTable, sender: NodeId) -> Vec<Decision> {
    let sent: Vec<_> = decisions_of(table, sender).iter().map(Decision::hash).collect();
    let is_head_last = sent.last() == Some(&council.head());
    let sent = BTreeSet::from_iter(sent);
    let mut unsent = council.line().to_vec();
    unsent.retain(|decision| !sent.contains(&decision.hash()));
    if !is_head_last && unsent.last().is_none_or(|last| last.hash() != council.head()) {
        unsent.extend(council.line().last().cloned());
    }
    unsent
}
