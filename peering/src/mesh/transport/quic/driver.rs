//! The task that owns the swarm: it dials, keeps one connection to each node, and finds relays.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, Instant},
};

use compeer_protocol::mesh::{Address, AdmitHash, MAX_ADDRESSES, NodeId};
use futures::StreamExt;
use libp2p::{
    PeerId, Swarm,
    core::{ConnectedPoint, transport::ListenerId},
    gossipsub::{self, IdentTopic, MessageAcceptance},
    identify, kad, relay,
    swarm::{
        ConnectionId, DialError, SwarmEvent,
        dial_opts::{DialOpts, PeerCondition},
    },
};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::timeout,
};

use super::{
    addresses::{address_of, multiaddr, node_of, peer_of},
    behaviour::{Behaviour, BehaviourEvent, MemberProtocols, MemberProtocolsEvent},
    snapshot::NetworkSnapshot,
};
use crate::{
    base::settings::mesh::MeshRules,
    intake::{gate::Class, pass::Pass},
    mesh::transport::network::{ConnectionPolicy, Event, Role, Route, Rumour},
};

/// Two connections made within this time are both kept, unless they prove to be from different runs of the other side.
const CROSSING_TIME: Duration = Duration::from_secs(2);
/// This is long enough to tell the other side that a connection is closed, or for the interfaces to be listed.
const SHORT_WAIT: Duration = Duration::from_millis(30);
const MAX_RELAYS: usize = 2;

pub(super) enum Command {
    /// The sender is answered once there is a connection, and dropped if there will be none.
    Connect(PeerId, Vec<Address>, oneshot::Sender<()>),
    Disconnect(NodeId),
    Follow(AdmitHash),
    Gossip(Vec<u8>),
    Judge(Rumour, bool),
    Stop(oneshot::Sender<()>),
}

struct Connection {
    peer: PeerId,
    node: NodeId,
    /// The address of the other side or, for a relayed connection, of the relay.
    address: Address,
    is_dialer: bool,
    /// Whether the other side was a member when the connection was made.
    is_member: bool,
    /// Whether this node dialled the address directly and without punching a hole, so that anyone else could too.
    is_reachable: bool,
    /// Whether the other side offers to relay for this node, and has not been asked to yet.
    may_relay: bool,
    is_closing: bool,
    made: Instant,
    /// The name that the other side gives for its program, which differs each time that it is started.
    agent: Option<String>,
    /// An incoming connection holds its place at the gate for as long as this is kept.
    _pass: Option<Pass>,
}

impl Connection {
    /// Of several connections to one node, those that are less than the greatest by this order are closed.
    fn preference(&self) -> (bool, bool, bool) {
        (!self.is_closing, self.is_member, self.address.relay.is_none())
    }

    fn route(&self) -> Route {
        if self.address.relay.is_some() { Route::Relayed } else { Route::Direct }
    }
}

#[derive(Default)]
struct PendingDial {
    addresses: Vec<Address>,
    waiters: Vec<oneshot::Sender<()>>,
    lookup: Option<kad::QueryId>,
}

pub(super) struct Driver {
    swarm: Swarm<Behaviour>,
    role: Role,
    public_addresses: Vec<SocketAddr>,
    policy: Arc<dyn ConnectionPolicy>,
    snapshot: watch::Sender<NetworkSnapshot>,
    events: mpsc::Sender<Event>,
    topic: Option<IdentTopic>,
    connections: HashMap<ConnectionId, Connection>,
    dials: HashMap<PeerId, PendingDial>,
    /// The addresses that the lookup table has been given for each member.
    lookup_addresses: HashMap<PeerId, Vec<Address>>,
    relays: HashMap<ListenerId, PeerId>,
}

impl Driver {
    pub(super) fn new(
        mut swarm: Swarm<Behaviour>,
        role: Role,
        rules: &MeshRules,
        policy: Arc<dyn ConnectionPolicy>,
        snapshot: watch::Sender<NetworkSnapshot>,
        events: mpsc::Sender<Event>,
    ) -> Self {
        let public_addresses = if role.listen.is_some() { rules.public_addresses.clone() } else { Vec::new() };
        for &address in &public_addresses {
            swarm.add_external_address(multiaddr(address));
        }
        Self {
            swarm,
            role,
            public_addresses,
            policy,
            snapshot,
            events,
            topic: None,
            connections: HashMap::new(),
            dials: HashMap::new(),
            lookup_addresses: HashMap::new(),
            relays: HashMap::new(),
        }
    }

    fn member_protocols(&mut self) -> &mut MemberProtocols {
        &mut self.swarm.behaviour_mut().members.inner
    }

    /// The event is dropped if the mesh has fallen behind, so that the swarm never waits.
    fn report(&self, event: Event) {
        self.events.try_send(event).ok();
    }

    pub(super) async fn listen(&mut self, address: SocketAddr) -> Result<(), String> {
        // A probe is bound first, since libp2p hides why binding fails, and hides the port until an interface is up.
        let bound = std::net::UdpSocket::bind(address).and_then(|probe| probe.local_addr());
        let bound = bound.map_err(|error| error.to_string())?;
        let mut addresses = vec![bound];
        // libp2p keeps an IPv6 socket to IPv6, so listening on all addresses takes a second socket for IPv4.
        if bound.is_ipv6() && bound.ip().is_unspecified() {
            addresses.push((Ipv4Addr::UNSPECIFIED, bound.port()).into());
        }
        for address in addresses {
            self.swarm.listen_on(multiaddr(address)).map_err(|error| format!("{error:?}"))?;
        }
        self.snapshot.send_modify(|snapshot| snapshot.bound = Some(bound));
        let has_address = |driver: &Self| driver.swarm.listeners().next().is_some();
        let patience = |driver: &Self| if has_address(driver) { SHORT_WAIT } else { Duration::from_secs(5) };
        while let Ok(event) = timeout(patience(self), self.swarm.select_next_some()).await {
            self.handle_swarm_event(event);
            if !address.ip().is_unspecified() && has_address(self) {
                break;
            }
        }
        if has_address(self) { Ok(()) } else { Err("no network interface is up".into()) }
    }

    pub(super) async fn run(&mut self, commands: &mut mpsc::Receiver<Command>) {
        let stopped = loop {
            tokio::select! {
                event = self.swarm.select_next_some() => self.handle_swarm_event(event),
                command = commands.recv() => match command {
                    Some(Command::Connect(peer, addresses, answer)) => self.connect(peer, &addresses, answer),
                    Some(Command::Disconnect(node)) => self.close(|connection| connection.node == node),
                    Some(Command::Follow(federation)) => self.follow(federation),
                    Some(Command::Gossip(bytes)) => self.gossip(bytes),
                    Some(Command::Judge(rumour, is_passed_on)) => self.judge(rumour, is_passed_on),
                    Some(Command::Stop(answer)) => break answer,
                    None => return,
                },
            }
        };
        self.close_all().await;
        stopped.send(()).ok();
    }

    async fn close_all(&mut self) {
        // Relayed connections go first, since they can tell the other side only while the one to the relay is open.
        for is_relayed in [true, false] {
            let should_close = |connection: &Connection| connection.address.relay.is_some() == is_relayed;
            if self.connections.values().any(should_close) {
                self.close(should_close);
                timeout(SHORT_WAIT, self.swarm.by_ref().for_each(async |_| ())).await.ok();
            }
        }
    }

    fn follow(&mut self, federation: AdmitHash) {
        let policy = self.policy.clone();
        self.close(|connection| connection.is_member && !policy.is_member(connection.node));
        let former_members: Vec<_> =
            self.lookup_addresses.keys().copied().filter(|&peer| !self.is_member(peer)).collect();
        for peer in former_members {
            self.lookup_addresses.remove(&peer);
            self.member_protocols().lookup.remove_peer(&peer);
        }
        let topic = IdentTopic::new(format!("compeer/1/{federation}"));
        let old_topic = self.topic.replace(topic.clone());
        if let Some(old) = old_topic
            && old.hash() != topic.hash()
        {
            self.member_protocols().gossip.unsubscribe(&old);
        }
        self.member_protocols().gossip.subscribe(&topic).ok();
    }

    /// A failure is ignored, since a member that misses a notice gets it by the next trade.
    fn gossip(&mut self, bytes: Vec<u8>) {
        if let Some(topic) = self.topic.clone() {
            self.member_protocols().gossip.publish(topic, bytes).ok();
        }
    }

    fn judge(&mut self, Rumour { id, from }: Rumour, is_passed_on: bool) {
        let verdict = if is_passed_on { MessageAcceptance::Accept } else { MessageAcceptance::Ignore };
        if let Some(from) = peer_of(from) {
            self.member_protocols().gossip.report_message_validation_result(&id.into(), &from, verdict);
        }
    }

    fn close(&mut self, should_close: impl Fn(&Connection) -> bool) {
        for (&id, connection) in self.connections.iter_mut().filter(|(_, connection)| should_close(connection)) {
            connection.is_closing = true;
            self.swarm.close_connection(id);
        }
    }

    fn connections_to(&self, peer: PeerId) -> impl Iterator<Item = &Connection> {
        self.connections.values().filter(move |connection| connection.peer == peer)
    }

    fn is_member(&self, peer: PeerId) -> bool {
        node_of(peer).is_some_and(|node| self.policy.is_member(node))
    }

    fn connect(&mut self, peer: PeerId, addresses: &[Address], answer: oneshot::Sender<()>) {
        let is_member = self.is_member(peer);
        self.close(|connection| connection.peer == peer && connection.is_dialer && connection.is_member != is_member);
        let has_open = self.connections_to(peer).any(|connection| !connection.is_closing);
        let has_usable =
            self.connections_to(peer).any(|connection| !connection.is_closing && connection.is_member == is_member);
        if has_open && !has_usable {
            // The other node called as a stranger, and may be waiting for its admit. It will call again.
            return;
        }
        let dial = self.dials.entry(peer).or_default();
        dial.waiters.retain(|answer| !answer.is_closed());
        dial.waiters.push(answer);
        dial.addresses = addresses.to_vec();
        if has_usable {
            self.note_route(peer);
        } else if dial.waiters.len() == 1 {
            self.dial(peer);
        }
    }

    /// Dials for tasks whose connection closed before they could use it. Otherwise they would wait until they time out.
    fn dial_again(&mut self, peer: PeerId) {
        let is_awaited =
            self.dials.get(&peer).is_some_and(|dial| dial.waiters.iter().any(|answer| !answer.is_closed()));
        if is_awaited && self.connections_to(peer).next().is_none() {
            self.dial(peer);
        }
    }

    fn dial(&mut self, peer: PeerId) {
        let Some(dial) = self.dials.get_mut(&peer) else { return };
        dial.lookup = None;
        let options = DialOpts::peer_id(peer).condition(PeerCondition::NotDialing);
        match self.swarm.dial(options.addresses(dial.addresses.iter().copied().map(multiaddr).collect()).build()) {
            Ok(()) | Err(DialError::DialPeerConditionFalse(_)) => {}
            Err(_) => self.look_up(peer),
        }
    }

    /// Asks the members where a node is. The lookup itself dials the node once a member has answered.
    fn look_up(&mut self, peer: PeerId) {
        if !self.is_member(peer) {
            self.dials.remove(&peer);
        } else if let Some(dial) = self.dials.get_mut(&peer).filter(|dial| dial.lookup.is_none()) {
            let lookup = &mut self.swarm.behaviour_mut().members.inner.lookup;
            lookup.remove_peer(&peer);
            self.lookup_addresses.remove(&peer);
            dial.lookup = Some(lookup.get_closest_peers(peer));
        }
    }

    fn handle_swarm_event(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::NewListenAddr { address, .. } => {
                let port = self.snapshot.borrow().bound.map(|bound| bound.port());
                let is_own = |own: &Address| !own.socket.ip().is_loopback() || Some(own.socket.port()) == port;
                if address_of(&address).is_some_and(|own| own.relay.is_none() && own.is_dialable() && is_own(&own)) {
                    self.swarm.add_external_address(address);
                    self.announce_addresses();
                }
            }
            SwarmEvent::ExpiredListenAddr { address, .. } => {
                self.swarm.remove_external_address(&address);
                self.announce_addresses();
            }
            SwarmEvent::ExternalAddrConfirmed { .. } | SwarmEvent::ExternalAddrExpired { .. } => {
                self.announce_addresses()
            }
            SwarmEvent::ListenerClosed { listener_id, .. } => {
                self.relays.remove(&listener_id);
                self.find_relays();
            }
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                match self.admit_connection(connection_id, peer_id, &endpoint) {
                    Some(connection) => self.add_connection(connection_id, connection),
                    None => {
                        self.swarm.close_connection(connection_id);
                    }
                }
            }
            SwarmEvent::ConnectionClosed { peer_id, connection_id, .. } => {
                self.connections.remove(&connection_id);
                self.note_route(peer_id);
                self.dial_again(peer_id);
            }
            SwarmEvent::OutgoingConnectionError { peer_id: Some(peer), error, .. } => {
                tracing::debug!("dialling {peer} failed: {error}");
                self.look_up(peer);
            }
            SwarmEvent::Behaviour(BehaviourEvent::Members(event)) => self.handle_member_event(event),
            _ => {}
        }
    }

    fn handle_member_event(&mut self, event: MemberProtocolsEvent) {
        match event {
            MemberProtocolsEvent::Gossip(gossipsub::Event::Message {
                propagation_source: from,
                message_id: id,
                message,
            }) => {
                let Some(from) = node_of(from) else { return };
                self.report(Event::Gossip(Rumour { id: id.0, from }, message.data));
            }
            MemberProtocolsEvent::Lookup(kad::Event::OutboundQueryProgressed { id, .. }) => {
                self.dials.retain(|_, dial| dial.lookup != Some(id));
            }
            MemberProtocolsEvent::Identify(identify::Event::Received { connection_id, info, .. }) => {
                self.handle_identity(connection_id, info);
            }
            MemberProtocolsEvent::HolePunch(event) => tracing::debug!("{event:?}"),
            _ => {}
        }
    }

    /// Takes what a member says about itself on a connection: its addresses, its program, and whether it relays.
    fn handle_identity(&mut self, id: ConnectionId, info: identify::Info) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        let is_local = connection.address.socket.ip().is_loopback();
        connection.may_relay =
            connection.is_reachable && !is_local && info.protocols.contains(&relay::HOP_PROTOCOL_NAME);
        let Connection { peer, node, address, is_reachable, .. } = *connection;

        let is_useful = |address: &Address| address.is_dialable() && (is_local || !address.socket.ip().is_loopback());
        let mut announced: Vec<_> = info.listen_addrs.iter().filter_map(address_of).filter(is_useful).collect();
        announced.sort_unstable();
        announced.truncate(MAX_ADDRESSES);
        let mut for_lookup = announced.clone();
        if is_reachable {
            for_lookup.insert(0, address);
        }

        self.close_earlier_runs(id, info.agent_version);
        self.set_lookup_addresses(peer, for_lookup);
        self.report(Event::Announced(node, announced));
        self.find_relays();
    }

    /// Closes connections from before the other side restarted. They still seem live, but would carry no news.
    fn close_earlier_runs(&mut self, id: ConnectionId, agent: String) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        connection.agent = Some(agent.clone());
        let Connection { peer, made, .. } = *connection;
        let is_dead = |old: &Connection| match &old.agent {
            Some(earlier) => *earlier != agent,
            // A connection that has not named its program in twice the time that the new one needed is taken for dead.
            None => old.made.elapsed() > 2 * made.elapsed(),
        };
        self.close(|old| old.peer == peer && old.made < made && is_dead(old));
    }

    /// Describes a new connection. Gives `None` if the gate refuses it, or if its key or address cannot be used.
    fn admit_connection(&self, id: ConnectionId, peer: PeerId, endpoint: &ConnectedPoint) -> Option<Connection> {
        let node = node_of(peer)?;
        let is_dialer = endpoint.is_dialer();
        let is_relayed = endpoint.is_relayed();
        let address = address_of(match endpoint {
            ConnectedPoint::Listener { local_addr, .. } if is_relayed => local_addr,
            _ => endpoint.get_remote_address(),
        })?;
        let pass = if is_dialer { None } else { Some(self.policy.enter(node, address.socket.ip())) };
        if pass.as_ref().is_some_and(|pass| pass.class() > Class::Fold) {
            return None;
        }
        Some(Connection {
            peer,
            node,
            address,
            is_dialer,
            is_member: self.swarm.behaviour().members.has(id),
            is_reachable: is_dialer && !is_relayed && self.connections_to(peer).all(|old| old.address.relay.is_none()),
            may_relay: false,
            is_closing: false,
            made: Instant::now(),
            agent: None,
            _pass: pass,
        })
    }

    /// Records a new connection, and closes those to the same node that it makes needless.
    fn add_connection(&mut self, id: ConnectionId, connection: Connection) {
        let Connection { peer, node, address, is_dialer, is_member, is_reachable, .. } = connection;
        // The other node has lost the older connections, as in a restart, and streams opened on them would hang.
        self.close(|old| old.peer == peer && old.made.elapsed() > CROSSING_TIME);
        self.connections.insert(id, connection);
        if let Some(best) = self.connections_to(peer).map(Connection::preference).max() {
            self.close(|other| other.peer == peer && other.preference() < best);
        }
        self.note_route(peer);
        if is_member && is_reachable {
            self.set_lookup_addresses(peer, vec![address]);
            self.report(Event::Reached(node, address));
        } else if is_member && !is_dialer {
            self.report(Event::Called(node));
        }
    }

    /// Publishes how a node is connected. Tasks that wait for it are answered once no connection to it is still
    /// closing, since a new stream could land on that one.
    fn note_route(&mut self, peer: PeerId) {
        let open = self.connections_to(peer).find(|connection| !connection.is_closing);
        let route = open.filter(|open| open.is_member).map(Connection::route);
        if open.is_some() && self.connections_to(peer).all(|connection| !connection.is_closing) {
            let dial = self.dials.remove(&peer).unwrap_or_default();
            for waiter in dial.waiters {
                waiter.send(()).ok();
            }
        }
        let Some(node) = node_of(peer) else { return };
        self.snapshot.send_modify(|snapshot| {
            match route {
                Some(route) => snapshot.routes.insert(node, route),
                None => snapshot.routes.remove(&node),
            };
        });
    }

    /// Makes these a member's addresses in the lookup table.
    fn set_lookup_addresses(&mut self, peer: PeerId, addresses: Vec<Address>) {
        let old = self.lookup_addresses.insert(peer, addresses.clone()).unwrap_or_default();
        let lookup = &mut self.member_protocols().lookup;
        for &address in &addresses {
            lookup.add_address(&peer, multiaddr(address));
        }
        for address in old {
            if !addresses.contains(&address) {
                lookup.remove_address(&peer, &multiaddr(address));
            }
        }
    }

    /// Asks connected members to relay for this node. A serving node that has stated no public address cannot know
    /// whether it can be dialled, so it keeps relays in any case.
    fn find_relays(&mut self) {
        if !self.role.is_serving || !self.public_addresses.is_empty() {
            return;
        }
        for connection in self.connections.values_mut() {
            let is_relay_already = self.relays.values().any(|&relay| relay == connection.peer);
            if connection.is_closing || !connection.may_relay || is_relay_already || self.relays.len() >= MAX_RELAYS {
                continue;
            }
            connection.may_relay = false;
            let address = Address { relay: Some(connection.node), ..connection.address };
            if let Ok(listener) = self.swarm.listen_on(multiaddr(address)) {
                self.relays.insert(listener, connection.peer);
            }
        }
    }

    /// Publishes this node's addresses, the likeliest first, and tells the connected members of them.
    fn announce_addresses(&mut self) {
        let mut addresses: Vec<_> = self.swarm.external_addresses().filter_map(address_of).collect();
        let is_stated = |address: &Address| self.public_addresses.contains(&address.socket);
        addresses.sort_by_key(|own| (!is_stated(own), own.socket.ip().is_loopback(), own.relay.is_none(), *own));
        addresses.truncate(MAX_ADDRESSES);
        self.snapshot.send_modify(|snapshot| snapshot.addresses = addresses);
        let peers: Vec<_> = self.connections.values().filter(|open| open.is_member).map(|open| open.peer).collect();
        self.member_protocols().identify.push(peers);
    }
}
