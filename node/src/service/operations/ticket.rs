//! Lists the tickets that this node has issued, and withdraws one.

use anyhow::{Result, bail, ensure};
use compeer_peering::mesh::{IssuedTicket, TicketState};
use compeer_protocol::mesh::{BadTicket, Ticket};
use serde::{Deserialize, Serialize};

use super::{naming::name_of, operation::BlockingOperation};
use crate::service::node::Node;

/// A shorter start of an id is not taken to name a ticket.
const MIN_ID_DIGITS: usize = 6;

#[derive(clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum TicketRequest {
    /// Show the tickets that this node has issued, and who has joined with them
    List,
    /// Let nobody else join with a ticket; those who have joined stay
    Withdraw {
        /// The ticket itself, or its id from `compeer ticket list`
        ticket: String,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedTicket {
    #[serde(flatten)]
    pub(crate) ticket: IssuedTicket,
    /// The names of the nodes that have joined with the ticket.
    pub(crate) names: Vec<String>,
}

impl BlockingOperation for TicketRequest {
    /// The response has the ticket that the request names, as it is afterwards, or all if it names none.
    type Response = Vec<ListedTicket>;

    fn run(self, node: &Node) -> Result<Vec<ListedTicket>> {
        let withdrawn = match self {
            Self::List => None,
            Self::Withdraw { ticket } => Some(withdraw(node, &ticket)?),
        };
        let mut tickets = node.federation.tickets()?;
        tickets.retain(|ticket| withdrawn.as_ref().is_none_or(|id| ticket.id == *id));
        let with_names = |ticket: IssuedTicket| {
            let names = ticket.admitted.iter().map(|&member| name_of(node, member)).collect();
            ListedTicket { ticket, names }
        };
        Ok(tickets.into_iter().map(with_names).collect())
    }
}

/// Gives the ticket's whole id.
fn withdraw(node: &Node, typed: &str) -> Result<String> {
    let start = match typed.parse::<Ticket>() {
        Ok(Ticket { secret: Some(secret), .. }) => secret.fingerprint(),
        Ok(_) => bail!("that ticket is for guests: `compeer member no-guests` ends all such tickets"),
        Err(BadTicket::Unknown) => typed.trim().to_ascii_lowercase(),
        Err(error) => bail!(error),
    };
    let mut tickets = node.federation.tickets()?;
    tickets.retain(|ticket| start.len() >= MIN_ID_DIGITS && ticket.id.starts_with(&start));
    ensure!(tickets.len() < 2, "several tickets have an id that starts so: give more of it");
    let Some(ticket) = tickets.pop() else { bail!("this node has issued no such ticket: see `compeer ticket list`") };
    match ticket.state {
        TicketState::Used => {
            bail!("that ticket is used up: to remove a node that joined with it, use `compeer member revoke`")
        }
        TicketState::Withdrawn => bail!("that ticket has been withdrawn already"),
        _ => node.federation.withdraw_ticket(&ticket.id)?,
    }
    Ok(ticket.id)
}
