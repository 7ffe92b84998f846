//! `compeer ticket`: prints the tickets that this node has issued, or the one that was withdrawn.

use anyhow::Result;
use compeer_peering::mesh::TicketState;

use crate::{
    cli::{connection::Connection, terminal::Output},
    service::operations::ticket::{ListedTicket, TicketRequest},
};

/// This many digits are enough to tell a node's tickets apart.
const ID_DIGITS: usize = 12;

pub(crate) async fn run(node: &mut Connection, request: TicketRequest, output: Output) -> Result<()> {
    output.show_list(&node.call(request).await?, describe, "This node has issued no ticket that admits members.")
}

fn describe(ListedTicket { ticket, names }: &ListedTicket) -> String {
    let state = match ticket.state {
        TicketState::Open => format!("open until {}", ticket.offer.expires),
        TicketState::Used => "used up".into(),
        TicketState::Expired => format!("expired at {}", ticket.offer.expires),
        TicketState::Withdrawn => "withdrawn".into(),
        _ => "ended by a revoke, or by this node's leaving or new key".into(),
    };
    let issued = ticket.issued.map(|time| format!("issued at {time}; ")).unwrap_or_default();
    let users = if names.is_empty() { String::new() } else { format!(", by {}", names.join(", ")) };
    format!(
        "{:.ID_DIGITS$} {state}\n    {issued}for {}; {} of {} used{users}",
        ticket.id,
        ticket.offer.grant.scope(),
        names.len(),
        ticket.offer.uses
    )
}
