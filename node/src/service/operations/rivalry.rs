//! Describes differing copies for the operator: where each came from, who has it, and whose texts often lose.

use std::collections::BTreeMap;

use anyhow::Result;
use compeer_peering::{ChoiceReason, mesh::member_behind};
use compeer_protocol::{Source, mesh::NodeId};
use serde::{Deserialize, Serialize};

use super::naming::name_of;
use crate::service::{node::Node, text::counted};

/// The sources are judged by this many of the articles that have variants. Their keys are as good as a random choice.
const ARTICLES_SAMPLED: usize = 5_000;
/// A member is pointed out once this many of its texts have lost, and more than twice as many as have won.
const MANY_LOSSES: u64 = 10;

/// How the texts from one source have done against their rivals.
#[derive(Serialize, Deserialize)]
pub(crate) struct SourceRecord {
    /// The source as `variant prefer --source` takes it.
    pub(crate) source: String,
    /// The member's name, if the source is a member.
    pub(crate) member: Option<String>,
    pub(crate) won: u64,
    pub(crate) lost: u64,
    pub(crate) often_loses: bool,
}

impl SourceRecord {
    /// Says what is amiss with a member whose texts often lose, and what can be done.
    pub(crate) fn warning(&self) -> Option<String> {
        let member = self.member.as_ref().filter(|_| self.often_loses)?;
        Some(format!(
            "{member} has sent {} that lost to other copies, and {} that won: compare them with `compeer variant list`, \
             and see `compeer member block` if they are forged",
            counted(self.lost, "text"),
            self.won
        ))
    }
}

/// The member that a copy has come from, if it is in the roster.
pub(super) fn sender_of(node: &Node, source: &Source) -> Option<NodeId> {
    node.federation.find(member_behind(source)?.0).ok()
}

/// Counts the wins and losses of each source, most losses first. A copy that a member only passed on is not its own.
pub(crate) fn source_records(node: &Node) -> Result<Vec<SourceRecord>> {
    let mut counts = BTreeMap::<String, (Source, u64, u64)>::new();
    for key in node.store().with_variants(ARTICLES_SAMPLED)? {
        for copy in node.store().variants(key)? {
            let source = copy.stored.origin.source;
            if member_behind(&source).is_none_or(|(_, is_its_own)| is_its_own) {
                let (_, won, lost) = counts.entry(source.whole().to_string()).or_insert((source, 0, 0));
                *if copy.is_served { won } else { lost } += 1;
            }
        }
    }
    let mut records = Vec::new();
    for (name, (source, won, lost)) in counts {
        let member = sender_of(node, &source).map(|id| format!("{} ({})", name_of(node, id), id.brief()));
        let often_loses = member.is_some() && lost >= MANY_LOSSES && lost > 2 * won;
        records.push(SourceRecord { source: name, member, won, lost, often_loses });
    }
    records.sort_by_key(|record| std::cmp::Reverse(record.lost));
    Ok(records)
}

/// Words why a copy is served, to follow "because". Only with a node does it name a member.
pub(crate) fn because(reason: ChoiceReason, node: Option<&Node>) -> String {
    match (reason, node) {
        (ChoiceReason::Operator, _) => "this node's operator prefers it".into(),
        (ChoiceReason::TrustedMember(id), Some(node)) => format!("the trusted member {} prefers it", name_of(node, id)),
        (ChoiceReason::TrustedMember(_), None) => "a member that this node trusts prefers it".into(),
        (ChoiceReason::Unmasked, _) => "it has the addresses that another copy masks".into(),
        _ => "it came first".into(),
    }
}
