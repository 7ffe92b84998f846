//! Makes a ticket with which another node can join the federation, or fetch as a guest.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use compeer_peering::{mesh::Offer, now};
use compeer_protocol::{
    Edition, Time, Wildmat,
    mesh::{Address, Grant},
};
use serde::{Deserialize, Serialize};

use super::{operation::BlockingOperation, part::check_mesh_groups};
use crate::service::{config::sections::set_section, mesh_address::own_addresses, node::Node};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Invite {
    /// The widest edition that the new member gets
    #[arg(long, value_name = "E", default_value = "raw")]
    pub(crate) edition: Edition,
    /// The groups that it gets
    #[arg(long, value_name = "W", default_value = "*")]
    groups: Wildmat,
    /// Where it can reach this node, if not where the node listens (may be repeated)
    #[arg(long = "address", value_name = "IP:PORT")]
    addresses: Vec<SocketAddr>,
    /// How many nodes may join with the ticket
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub(crate) uses: u32,
    /// How long the ticket is good for
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..=3650))]
    days: u32,
    /// Let anyone fetch that edition and those groups without joining, until `compeer member no-guests`
    #[arg(long, conflicts_with_all = ["uses", "days"])]
    anyone: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Invitation {
    pub(crate) ticket: String,
    addresses: Vec<String>,
    /// Whether all the ticket's addresses are on loopback, so that it works on this machine alone.
    pub(crate) loopback: bool,
    /// When the ticket expires. A ticket for guests never does.
    pub(crate) expires: Option<Time>,
    pub(crate) articles: u64,
    /// How many articles in the ticket's groups are outside its edition.
    pub(crate) withheld: u64,
    pub(crate) serving: bool,
    /// Whether guests had other terms until now.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) changes_guests_terms: bool,
}

impl BlockingOperation for Invite {
    type Response = Invitation;

    fn run(self, node: &Node) -> Result<Invitation> {
        check_mesh_groups(&self.groups)?;
        let addresses = self.ticket_addresses(node)?;
        let grant = Grant { edition: self.edition, groups: self.groups };
        let articles = count_articles(node, &grant)?;
        let articles_in_raw = count_articles(node, &Grant { edition: Edition::Raw, ..grant.clone() })?;

        let expires = now().plus(i64::from(self.days) * Time::DAY_S);
        let uses = if self.anyone { 0 } else { self.uses };
        let ticket = node.federation.invite(Offer { grant, expires, uses }, addresses)?;
        let changes_guests_terms =
            self.anyone && node.site.settings().mesh.guests.as_ref().is_some_and(|old| *old != ticket.grant);
        if self.anyone {
            node.edit_config(|document| set_section(document, "mesh", "guests", &ticket.grant))?;
        }
        Ok(Invitation {
            ticket: ticket.to_string(),
            addresses: ticket.addresses.iter().map(Address::to_string).collect(),
            loopback: ticket.addresses.iter().all(|address| address.socket.ip().is_loopback()),
            expires: if self.anyone { None } else { Some(expires) },
            articles,
            withheld: articles_in_raw.saturating_sub(articles),
            serving: node.is_serving(),
            changes_guests_terms,
        })
    }
}

impl Invite {
    /// Makes a request for a ticket that admits one node to the whole archive, and is good for a day.
    pub(crate) fn to_everything() -> Self {
        Self {
            edition: Edition::Raw,
            groups: Wildmat::default(),
            addresses: Vec::new(),
            uses: 1,
            days: 1,
            anyone: false,
        }
    }

    fn ticket_addresses(&self, node: &Node) -> Result<Vec<Address>> {
        let mut addresses: Vec<_> = self.addresses.iter().copied().map(Address::from).collect();
        ensure!(
            addresses.iter().all(Address::is_dialable),
            "--address must be one that others can dial, not 0.0.0.0 or port 0"
        );
        if addresses.is_empty() {
            addresses = own_addresses(node)?;
            addresses.retain(Address::is_dialable);
        }
        ensure!(
            !addresses.is_empty(),
            "this node has no mesh address: run `compeer serve --mesh IP:PORT`, or give --address"
        );
        Ok(addresses)
    }
}

fn count_articles(node: &Node, grant: &Grant) -> Result<u64> {
    Ok(node.store().view(grant.scope()).size()?.articles)
}
