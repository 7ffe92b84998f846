//! Between this project's names for nodes and addresses, and libp2p's.

use std::net::{IpAddr, SocketAddr};

use compeer_protocol::mesh::{Address, NodeId};
use libp2p::{
    Multiaddr, PeerId,
    identity::{PublicKey, ed25519},
    multiaddr::Protocol,
};

pub(super) fn peer_of(node: NodeId) -> Option<PeerId> {
    Some(PublicKey::from(ed25519::PublicKey::try_from_bytes(node.as_bytes()).ok()?).to_peer_id())
}

/// An Ed25519 key is short enough to be its own peer id.
pub(super) fn node_of(peer: PeerId) -> Option<NodeId> {
    Some(PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?.try_into_ed25519().ok()?.to_bytes().into())
}

pub(super) fn multiaddr(address: impl Into<Address>) -> Multiaddr {
    let Address { socket, relay } = address.into();
    let direct = Multiaddr::from(socket.ip()).with(Protocol::Udp(socket.port())).with(Protocol::QuicV1);
    relay
        .and_then(peer_of)
        .into_iter()
        .fold(direct, |to, relay| to.with(Protocol::P2p(relay)).with(Protocol::P2pCircuit))
}

pub(super) fn address_of(address: &Multiaddr) -> Option<Address> {
    let parts: Vec<_> = address.iter().collect();
    let (ip, port, rest): (IpAddr, _, _) = match &parts[..] {
        [Protocol::Ip4(ip), Protocol::Udp(port), Protocol::QuicV1, rest @ ..] => ((*ip).into(), *port, rest),
        [Protocol::Ip6(ip), Protocol::Udp(port), Protocol::QuicV1, rest @ ..] => ((*ip).into(), *port, rest),
        _ => return None,
    };
    let relay = if let [Protocol::P2p(relay), Protocol::P2pCircuit, ..] = rest { Some(node_of(*relay)?) } else { None };
    Some(Address { socket: SocketAddr::new(ip, port), relay })
}
