use std::{collections::BTreeSet, net::SocketAddr};

use anyhow::{Result, ensure};
use compeer_peering::{mesh::Offer, now};
use compeer_protocol::{
    Edition, Time, Wildmat,
    mesh::{Address, Grant, Size},
};
use serde::{Deserialize, Serialize};

use super::serve::LAST_MESH_ADDRESSES;
use crate::{
    cli::terminal::{Output, remark},
    control::{Control, request::Request},
    service::{config::sections::set_section, node::Node, text::counted},
};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// The widest edition that the new member gets
    #[arg(long, value_name = "E", default_value = "raw")]
    edition: Edition,
    /// The groups that it gets
    #[arg(long, value_name = "W", default_value = "*")]
    groups: Wildmat,
    /// Where it can reach this node, if not where the node listens (may be repeated)
    #[arg(long = "address", value_name = "IP:PORT")]
    addresses: Vec<SocketAddr>,
    /// How many nodes may join with the ticket
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    uses: u32,
    /// How long the ticket is good for
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = clap::value_parser!(u32).range(1..=3650))]
    days: u32,
    /// Let anyone fetch that edition and those groups without joining, until `compeer member no-guests`
    #[arg(long, conflicts_with_all = ["uses", "days"])]
    anyone: bool,
}

impl Args {
    /// One use of everything, for a day.
    pub(super) fn unlimited() -> Self {
        Self {
            edition: Edition::Raw,
            groups: Wildmat::default(),
            addresses: Vec::new(),
            uses: 1,
            days: 1,
            anyone: false,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Invitation {
    pub(super) ticket: String,
    addresses: Vec<String>,
    /// Whether it works on this machine alone.
    loopback: bool,
    /// A guest's ticket does not.
    expires: Option<Time>,
    articles: u64,
    /// By the edition.
    withheld: u64,
    serving: bool,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let (uses, edition) = (counted(args.uses.into(), "node"), args.edition);
    let invitation: Invitation = node.call(Request::Invite(args)).await?;
    let articles = counted(invitation.articles, "article");
    let terms = match invitation.expires {
        Some(expires) => format!("admits {uses} to about {articles}, until {expires}"),
        None => format!("lets anyone fetch about {articles} from this node, without becoming a member"),
    };
    remark(format_args!("This ticket {terms}. Use it with `compeer join TICKET`."));
    if invitation.withheld > 0 {
        remark(format_args!("Edition {edition} withholds about {}.", counted(invitation.withheld, "article")));
    }
    if invitation.loopback {
        remark(
            "Warning: it has only loopback addresses, so it works on this machine alone. For others, run \
             `compeer serve --mesh 0.0.0.0:4119` and invite again, adding --address IP:PORT if you are behind a router.",
        );
    }
    if !invitation.serving {
        remark("It can be used only while `compeer serve` runs here.");
    }
    output.show_as(&invitation, &invitation.ticket)
}

/// An article counts in each of its groups apart, so one group cannot shut it out of another.
pub(super) fn check_mesh_groups(groups: &Wildmat) -> Result<()> {
    ensure!(!groups.has_poison(), "--groups cannot have a pattern with @ on the mesh: use ! instead");
    Ok(())
}

pub(crate) fn issue(node: &Node, args: Args) -> Result<Invitation> {
    check_mesh_groups(&args.groups)?;
    let mut addresses: Vec<_> = args.addresses.into_iter().map(Address::from).collect();
    ensure!(
        addresses.iter().all(Address::is_dialable),
        "--address must be one that others can dial, not 0.0.0.0 or port 0"
    );
    if addresses.is_empty() {
        addresses.extend(own_addresses(node)?.into_iter().filter(Address::is_dialable));
    }
    ensure!(
        !addresses.is_empty(),
        "this node has no mesh address: run `compeer serve --mesh IP:PORT`, or give --address"
    );

    let grant = Grant { edition: args.edition, groups: args.groups };
    let size = |grant: &Grant| node.store().view(grant.scope()).size().map(|Size { articles, .. }| articles);
    let (articles, in_raw) = (size(&grant)?, size(&Grant { edition: Edition::Raw, ..grant.clone() })?);
    let expires = now().plus(i64::from(args.days) * Time::DAY_S);
    let offer = Offer { grant, expires, uses: if args.anyone { 0 } else { args.uses } };
    let ticket = node.federation.invite(offer, addresses)?;
    if args.anyone {
        node.edit_config(|document| set_section(document, "mesh", "guests", Some(&ticket.grant)))?;
    }
    Ok(Invitation {
        ticket: ticket.to_string(),
        addresses: ticket.addresses.iter().map(Address::to_string).collect(),
        loopback: ticket.addresses.iter().all(|address| address.socket.ip().is_loopback()),
        expires: (!args.anyone).then_some(expires),
        articles,
        withheld: in_raw.saturating_sub(articles),
        serving: node.bound.get().is_some(),
    })
}

/// Where the node listens, or else where it did last, or else where it will.
fn own_addresses(node: &Node) -> Result<Vec<Address>> {
    if let Some(mesh) = node.bound.get().and(node.mesh.get()) {
        return Ok(mesh.addresses());
    }
    let config = node.config();
    let last: Vec<Address> = node.store().note(LAST_MESH_ADDRESSES)?.unwrap_or_default();
    let stated = config.mesh.public_addresses.iter().map(|&address| address.into());
    let mut addresses: Vec<Address> = stated.chain(last).chain(config.listen.mesh.0.map(Address::from)).collect();
    let mut seen = BTreeSet::new();
    addresses.retain(|&address| seen.insert(address));
    Ok(addresses)
}
