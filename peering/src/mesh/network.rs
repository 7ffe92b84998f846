//! libp2p, reduced to opening and accepting streams between keys.

use std::{
    collections::HashMap,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::{Duration, Instant},
};

use compeer_protocol::mesh::{Identity, MAX_ADDRESSES, NodeId, PROTOCOL};
use futures::StreamExt;
use libp2p::{
    Multiaddr, PeerId, StreamProtocol, Swarm, SwarmBuilder, connection_limits,
    identity::{Keypair, PublicKey, ed25519},
    multiaddr::Protocol,
    swarm::{
        ConnectionId, NetworkBehaviour, SwarmEvent,
        dial_opts::{DialOpts, PeerCondition},
    },
};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};

use super::{
    error::{MeshError, Result},
    wire::Wire,
};
use crate::{Class, Pass};

const MAX_HANDSHAKES: u32 = 64;
/// Two connections made in opposite directions within this time are both live.
const CROSSING: Duration = Duration::from_secs(2);
/// Long enough to tell the other side that a connection is closed, or for the interfaces to be listed.
const MOMENT: Duration = Duration::from_millis(30);

#[derive(NetworkBehaviour)]
struct Behaviour {
    limits: connection_limits::Behaviour,
    streams: libp2p_stream::Behaviour,
}

/// Asks the gate about a node that has dialled from an address.
pub(super) type AskGate = Box<dyn Fn(NodeId, IpAddr) -> Pass + Send>;

enum Command {
    /// Answers whether there is a connection.
    Connect(PeerId, Vec<SocketAddr>, oneshot::Sender<bool>),
    Stop(oneshot::Sender<()>),
}

pub(super) struct Network {
    commands: mpsc::Sender<Command>,
    control: libp2p_stream::Control,
    addresses: watch::Receiver<Vec<SocketAddr>>,
}

impl Network {
    /// Also gives the streams that others open. They are dropped unless taken at once.
    pub(super) async fn start(
        identity: &Identity,
        listen: Option<SocketAddr>,
        gate: AskGate,
    ) -> Result<(Self, impl futures::Stream<Item = (NodeId, Wire)> + use<>)> {
        let limits = connection_limits::ConnectionLimits::default().with_max_pending_incoming(Some(MAX_HANDSHAKES));
        let behaviour = Behaviour { limits: connection_limits::Behaviour::new(limits), streams: Default::default() };
        let mut control = behaviour.streams.new_control();
        let incoming = control.accept(StreamProtocol::new(PROTOCOL)).expect("nothing else accepts this protocol");
        let keypair = Keypair::ed25519_from_bytes(identity.seed()).expect("any 32 bytes are a key");
        let Ok(builder) =
            SwarmBuilder::with_existing_identity(keypair).with_tokio().with_quic().with_behaviour(|_| behaviour);
        let swarm =
            builder.with_swarm_config(|config| config.with_idle_connection_timeout(Duration::from_secs(60))).build();

        let (addresses, commands) = (watch::channel(Vec::new()), mpsc::channel(64));
        let mut driver = Driver {
            swarm,
            listen,
            gate,
            passes: HashMap::new(),
            addresses: addresses.0,
            dials: HashMap::new(),
            connections: HashMap::new(),
        };
        if let Some(address) = listen {
            driver.listen(address).await.map_err(|cause| MeshError::Listen(address, cause))?;
        }
        tokio::spawn(driver.run(commands.1));
        let incoming = incoming
            .filter_map(|(peer, stream)| std::future::ready(node_of(peer).map(|node| (node, Wire::new(stream)))));
        Ok((Self { commands: commands.0, control, addresses: addresses.1 }, incoming))
    }

    /// Where it listens, with every interface spelt out.
    pub(super) fn addresses(&self) -> Vec<SocketAddr> {
        self.addresses.borrow().clone()
    }

    /// Dials, unless there is a connection, whoever made it.
    pub(super) async fn connect(&self, node: NodeId, addresses: &[SocketAddr]) -> Result<PeerId> {
        let peer = peer_of(node).ok_or(MeshError::PeerMisbehaved("a key that is none"))?;
        let (answer, is_connected) = oneshot::channel();
        self.commands.send(Command::Connect(peer, addresses.to_vec(), answer)).await.ok();
        if is_connected.await != Ok(true) {
            let tried: Vec<_> = addresses.iter().map(SocketAddr::to_string).collect();
            return Err(if tried.is_empty() {
                MeshError::NoAddress
            } else {
                MeshError::Unreachable(tried.join(" or "))
            });
        }
        Ok(peer)
    }

    pub(super) async fn open(&self, node: NodeId, addresses: &[SocketAddr]) -> Result<Wire> {
        let peer = self.connect(node, addresses).await?;
        let stream = self.control.clone().open_stream(peer, StreamProtocol::new(PROTOCOL)).await;
        stream.map(Wire::new).map_err(|error| MeshError::Link(io::Error::other(error)))
    }

    /// Closes every connection, so that the other sides need not wait to find out.
    pub(super) async fn stop(&self) {
        let (answer, stopped) = oneshot::channel();
        self.commands.send(Command::Stop(answer)).await.ok();
        stopped.await.ok();
    }
}

struct Driver {
    swarm: Swarm<Behaviour>,
    listen: Option<SocketAddr>,
    gate: AskGate,
    passes: HashMap<ConnectionId, Pass>,
    addresses: watch::Sender<Vec<SocketAddr>>,
    dials: HashMap<PeerId, Vec<oneshot::Sender<bool>>>,
    /// With the peer, whether this side dialled, and when.
    connections: HashMap<ConnectionId, (PeerId, bool, Instant)>,
}

impl Driver {
    async fn listen(&mut self, address: SocketAddr) -> std::result::Result<(), String> {
        // libp2p hides the operating system's reason.
        std::net::UdpSocket::bind(address).map_err(|error| error.to_string())?;
        self.swarm.listen_on(multiaddr(address)).map_err(|error| format!("{error:?}"))?;
        let patience =
            |driver: &Self| if driver.addresses.borrow().is_empty() { Duration::from_secs(5) } else { MOMENT };
        while let Ok(event) = timeout(patience(self), self.swarm.select_next_some()).await {
            self.handle(event);
            if !address.ip().is_unspecified() && !self.addresses.borrow().is_empty() {
                break;
            }
        }
        if self.addresses.borrow().is_empty() { Err("no network interface is up".into()) } else { Ok(()) }
    }

    async fn run(mut self, mut commands: mpsc::Receiver<Command>) {
        let stopped = loop {
            tokio::select! {
                event = self.swarm.select_next_some() => self.handle(event),
                command = commands.recv() => match command {
                    Some(Command::Connect(peer, addresses, answer)) => self.connect(peer, &addresses, answer),
                    Some(Command::Stop(answer)) => break answer,
                    None => return,
                },
            }
        };
        if !self.connections.is_empty() {
            self.connections.keys().for_each(|&connection| _ = self.swarm.close_connection(connection));
            timeout(MOMENT, self.swarm.by_ref().for_each(async |_| ())).await.ok();
        }
        stopped.send(()).ok();
    }

    fn connect(&mut self, peer: PeerId, addresses: &[SocketAddr], answer: oneshot::Sender<bool>) {
        if self.swarm.is_connected(&peer) {
            answer.send(true).ok();
            return;
        }
        if !self.dials.contains_key(&peer) && !self.dial(peer, addresses) {
            answer.send(false).ok();
            return;
        }
        self.dials.entry(peer).or_default().push(answer);
    }

    fn dial(&mut self, peer: PeerId, addresses: &[SocketAddr]) -> bool {
        let is_local = addresses.iter().all(|address| address.ip().is_loopback());
        let is_exposed = self.listen.is_some_and(|listen| !listen.ip().is_loopback());
        for address in addresses.iter().filter(|_| is_local) {
            // Without a listener to dial from, libp2p would bind every interface.
            if !self.swarm.listeners().filter_map(socket_address).any(|own| own.is_ipv4() == address.is_ipv4()) {
                let loopback = if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
                self.swarm.listen_on(multiaddr(SocketAddr::new(loopback, 0))).ok();
            }
        }
        let options = DialOpts::peer_id(peer).condition(PeerCondition::Always);
        let options = options.addresses(addresses.iter().copied().map(multiaddr).collect());
        // A socket on loopback can reach nothing else.
        self.swarm.dial(if is_local || is_exposed { options } else { options.allocate_new_port() }.build()).is_ok()
    }

    fn handle(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::NewListenAddr { .. } | SwarmEvent::ExpiredListenAddr { .. } => self.publish_addresses(),
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                if endpoint.is_listener() && !self.is_let_in(connection_id, peer_id, endpoint.get_remote_address()) {
                    self.swarm.close_connection(connection_id);
                    return;
                }
                // The peer has lost the older ones, as in a restart, and streams opened on them would hang.
                for (&older, &(peer, is_dialer, made)) in &self.connections {
                    if peer == peer_id && (is_dialer == endpoint.is_dialer() || made.elapsed() > CROSSING) {
                        self.swarm.close_connection(older);
                    }
                }
                self.connections.insert(connection_id, (peer_id, endpoint.is_dialer(), Instant::now()));
                self.answer_dials(peer_id);
            }
            SwarmEvent::ConnectionClosed { connection_id, .. } => {
                self.connections.remove(&connection_id);
                self.passes.remove(&connection_id);
            }
            SwarmEvent::OutgoingConnectionError { peer_id: Some(peer), error, .. } => {
                tracing::debug!("dialling {peer} failed: {error}");
                self.answer_dials(peer);
            }
            _ => {}
        }
    }

    fn is_let_in(&mut self, connection: ConnectionId, peer: PeerId, from: &Multiaddr) -> bool {
        let pass = node_of(peer).zip(socket_address(from)).map(|(node, from)| (self.gate)(node, from.ip()));
        pass.filter(|pass| pass.class() <= Class::Fold).map(|pass| self.passes.insert(connection, pass)).is_some()
    }

    fn publish_addresses(&mut self) {
        let Some(listen) = self.listen else { return };
        let is_asked_for = |own: &SocketAddr| own.is_ipv4() == listen.is_ipv4();
        let mut addresses: Vec<_> = self.swarm.listeners().filter_map(socket_address).filter(is_asked_for).collect();
        addresses.sort_by_key(|address| (address.ip().is_loopback(), *address));
        addresses.truncate(MAX_ADDRESSES);
        self.addresses.send_replace(addresses);
    }

    fn answer_dials(&mut self, peer: PeerId) {
        let is_connected = self.swarm.is_connected(&peer);
        self.dials.remove(&peer).into_iter().flatten().for_each(|answer| _ = answer.send(is_connected));
    }
}

fn multiaddr(address: SocketAddr) -> Multiaddr {
    Multiaddr::from(address.ip()).with(Protocol::Udp(address.port())).with(Protocol::QuicV1)
}

fn socket_address(address: &Multiaddr) -> Option<SocketAddr> {
    let mut parts = address.iter();
    match (parts.next()?, parts.next()?) {
        (Protocol::Ip4(ip), Protocol::Udp(port)) => Some((ip, port).into()),
        (Protocol::Ip6(ip), Protocol::Udp(port)) => Some((ip, port).into()),
        _ => None,
    }
}

fn peer_of(node: NodeId) -> Option<PeerId> {
    Some(PublicKey::from(ed25519::PublicKey::try_from_bytes(node.as_bytes()).ok()?).to_peer_id())
}

/// An Ed25519 key is short enough to be its own peer id.
fn node_of(peer: PeerId) -> Option<NodeId> {
    Some(PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?.try_into_ed25519().ok()?.to_bytes().into())
}
