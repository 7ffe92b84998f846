//! Where a serving node listens for members. The ledger remembers it from one run to the next.

use std::{
    net::{SocketAddr, UdpSocket},
    sync::Arc,
};

use anyhow::Result;
use compeer_peering::mesh::{Mesh, Role};
use compeer_protocol::mesh::Address;

use super::node::Node;

const LAST_PORT_NOTE: &str = "mesh port";
const LAST_ADDRESSES_NOTE: &str = "mesh addresses";

/// Starts the mesh of a serving node, and gives the address that it has bound. With `None` it only dials out.
pub(crate) async fn start_mesh(node: &Arc<Node>, listen: Option<SocketAddr>) -> Result<Option<SocketAddr>> {
    let store = node.store();
    let last_port = store.note(LAST_PORT_NOTE)?;
    let preferred = listen.map(|address| with_last_port(address, last_port));
    let start = |listen| Mesh::start(node.federation.clone(), Role { listen, is_serving: true });
    let mesh = match node.mesh.get_or_try_init(|| start(preferred)).await {
        // Another program may have taken the last run's port since it was found free.
        Err(_) if preferred != listen => node.mesh.get_or_try_init(|| start(listen)).await?,
        started => started?,
    };
    if let Some(address) = mesh.bound() {
        store.set_note(LAST_PORT_NOTE, &address.port())?;
        store.set_note(LAST_ADDRESSES_NOTE, &mesh.addresses())?;
        store.flush_notes()?;
    }
    Ok(mesh.bound())
}

/// Replaces port 0, which means any port, by the port of the last run if that is free, since the members know it.
fn with_last_port(address: SocketAddr, last_port: Option<u16>) -> SocketAddr {
    if address.port() == 0
        && let Some(port) = last_port
    {
        let known = SocketAddr::new(address.ip(), port);
        if UdpSocket::bind(known).is_ok() {
            return known;
        }
    }
    address
}

/// Gives the addresses of a serving node's mesh. For any other node, it gives those of its settings and its last run.
pub(crate) fn own_addresses(node: &Node) -> Result<Vec<Address>> {
    if node.is_serving()
        && let Some(mesh) = node.mesh.get()
    {
        return Ok(mesh.addresses());
    }
    let config = node.config();
    let public = config.mesh.public_addresses.iter().copied().map(Address::from);
    let of_last_run: Vec<Address> = node.store().note(LAST_ADDRESSES_NOTE)?.unwrap_or_default();
    let configured = config.listen.mesh.0.map(Address::from);
    let mut addresses = Vec::new();
    for address in public.chain(of_last_run).chain(configured) {
        if !addresses.contains(&address) {
            addresses.push(address);
        }
    }
    Ok(addresses)
}
