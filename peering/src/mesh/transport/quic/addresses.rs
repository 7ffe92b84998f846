//! Converts between this project's node ids and addresses, and libp2p's.

use std::net::{IpAddr, SocketAddr};

use compeer_protocol::mesh::{Address, NodeId};
use libp2p::{
    Multiaddr, PeerId,
    identity::{PublicKey, ed25519},
    multiaddr::Protocol,
};

pub(super) fn peer_of(node: NodeId) -> Option<PeerId> {
    let key = ed25519::PublicKey::try_from_bytes(node.as_bytes()).ok()?;
    Some(PublicKey::from(key).to_peer_id())
}

/// An Ed25519 key is short enough that libp2p puts all of it into the `PeerId`, from where it can be read back.
pub(super) fn node_of(peer: PeerId) -> Option<NodeId> {
    let key = PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?;
    Some(key.try_into_ed25519().ok()?.to_bytes().into())
}

pub(super) fn multiaddr(address: impl Into<Address>) -> Multiaddr {
    let Address { socket, relay } = address.into();
    let direct = Multiaddr::from(socket.ip()).with(Protocol::Udp(socket.port())).with(Protocol::QuicV1);
    match relay.and_then(peer_of) {
        Some(relay) => direct.with(Protocol::P2p(relay)).with(Protocol::P2pCircuit),
        None => direct,
    }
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
