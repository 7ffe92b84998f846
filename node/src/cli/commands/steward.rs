//! `compeer steward`: prints what a vote has come to, and the stewards with what awaits them.

use anyhow::Result;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::{
        operations::steward::{Proposal, StewardRequest},
        text::counted,
    },
};

pub(crate) async fn run(node: &mut Connection, request: StewardRequest, output: Output) -> Result<()> {
    let is_list = matches!(request, StewardRequest::List);
    let status = node.call(request).await?;
    let mut lines = Vec::from_iter(status.vote.iter().map(outcome_of));
    lines.extend(status.withdrawn.iter().map(|act| format!("Took back the vote to {act}.")));
    if is_list {
        for steward in &status.stewards {
            let aside = if steward.can_vote { "" } else { ", whose key has been given up" };
            lines.push(format!("Steward   {} ({}){aside}", steward.name, steward.node.brief()));
        }
        lines.push(format!("Majority  {}", counted(status.majority as u64, "vote")));
        for Proposal { command, description, voters, .. } in &status.pending {
            lines.push(format!("Proposed  to {description}, by {}. To agree: {command}", voters.join(", ")));
        }
    }
    if is_list || status.vote.as_ref().is_some_and(|vote| vote.decided) {
        lines.extend(status.warning().map(|warning| format!("Note: {warning}.")));
    }
    output.show_as(&status, lines.join("\n"))
}

/// Says whether a vote has decided anything, and if not, what it still takes.
pub(super) fn outcome_of(Proposal { command, description, decided, votes_needed, .. }: &Proposal) -> String {
    if *decided {
        format!("The stewards have decided to {description}.")
    } else {
        let others = counted(*votes_needed as u64, "more steward");
        let verb = if *votes_needed == 1 { "runs" } else { "run" };
        format!("This node has voted to {description}. Nothing changes until {others} {verb}: {command}")
    }
}
