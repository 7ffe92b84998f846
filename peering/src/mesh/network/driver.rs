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
    Doorman, Event, Route, Rumour,
    behaviour::{Behaviour, BehaviourEvent, Members, MembersEvent},
    names::{address_of, multiaddr, node_of, peer_of},
    quic::Facts,
};
use crate::{
    base::settings::mesh::MeshRules,
    intake::{gate::Class, pass::Pass},
    mesh::Role,
};

/// Two connections made within this time are both kept, unless they prove to be from different runs of the other side.
const CROSSING: Duration = Duration::from_secs(2);
/// Long enough to tell the other side that a connection is closed, or for the interfaces to be listed.
const MOMENT: Duration = Duration::from_millis(30);
const RELAYS: usize = 2;

pub(super) enum Command {
    /// Answered once there is a connection, and dropped if there will be none.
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
    /// Of the other side, or of the relay.
    address: Address,
    is_dialer: bool,
    is_member: bool,
    /// Whether anyone could have dialled it so, and it was not a hole punched.
    is_reachable: bool,
    may_relay: bool,
    is_closing: bool,
    made: Instant,
    /// What the other side calls itself, which differs for each of its runs.
    agent: Option<String>,
    _pass: Option<Pass>,
}

#[derive(Default)]
struct Dial {
    addresses: Vec<Address>,
    answers: Vec<oneshot::Sender<()>>,
    lookup: Option<kad::QueryId>,
}

pub(super) struct Driver {
    swarm: Swarm<Behaviour>,
    role: Role,
    public_addresses: Vec<SocketAddr>,
    doorman: Arc<dyn Doorman>,
    facts: watch::Sender<Facts>,
    events: mpsc::Sender<Event>,
    topic: Option<IdentTopic>,
    connections: HashMap<ConnectionId, Connection>,
    dials: HashMap<PeerId, Dial>,
    /// What the lookup table has been told of each member.
    listed: HashMap<PeerId, Vec<Address>>,
    relays: HashMap<ListenerId, PeerId>,
}

impl Driver {
    pub(super) fn new(
        mut swarm: Swarm<Behaviour>,
        role: Role,
        rules: &MeshRules,
        doorman: Arc<dyn Doorman>,
        facts: watch::Sender<Facts>,
        events: mpsc::Sender<Event>,
    ) -> Self {
        let public_addresses = if role.listen.is_some() { rules.public_addresses.clone() } else { Vec::new() };
        public_addresses.iter().for_each(|&address| swarm.add_external_address(multiaddr(address)));
        let (topic, connections, dials, listed, relays) = Default::default();
        Self { swarm, role, public_addresses, doorman, facts, events, topic, connections, dials, listed, relays }
    }

    fn members(&mut self) -> &mut Members {
        &mut self.swarm.behaviour_mut().members.inner
    }

    fn tell(&self, event: Event) {
        self.events.try_send(event).ok();
    }

    pub(super) async fn listen(&mut self, address: SocketAddr) -> Result<(), String> {
        // libp2p hides the operating system's reason, and the port until an interface is up.
        let bound = std::net::UdpSocket::bind(address).and_then(|probe| probe.local_addr());
        let bound = bound.map_err(|error| error.to_string())?;
        // libp2p keeps an IPv6 socket to IPv6.
        let twin =
            (bound.is_ipv6() && bound.ip().is_unspecified()).then(|| (Ipv4Addr::UNSPECIFIED, bound.port()).into());
        for address in [bound].into_iter().chain(twin) {
            self.swarm.listen_on(multiaddr(address)).map_err(|error| format!("{error:?}"))?;
        }
        self.facts.send_modify(|facts| facts.bound = Some(bound));
        let has_address = |driver: &Self| driver.swarm.listeners().next().is_some();
        let patience = |driver: &Self| if has_address(driver) { MOMENT } else { Duration::from_secs(5) };
        while let Ok(event) = timeout(patience(self), self.swarm.select_next_some()).await {
            self.handle(event);
            if !address.ip().is_unspecified() && has_address(self) {
                break;
            }
        }
        if has_address(self) { Ok(()) } else { Err("no network interface is up".into()) }
    }

    pub(super) async fn run(&mut self, commands: &mut mpsc::Receiver<Command>) {
        let stopped = loop {
            tokio::select! {
                event = self.swarm.select_next_some() => self.handle(event),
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
        // A relayed connection can say goodbye only while its relay's is open.
        for is_relayed in [true, false] {
            let is_due = |connection: &Connection| connection.address.relay.is_some() == is_relayed;
            if self.connections.values().any(is_due) {
                self.close(is_due);
                timeout(MOMENT, self.swarm.by_ref().for_each(async |_| ())).await.ok();
            }
        }
        stopped.send(()).ok();
    }

    fn follow(&mut self, federation: AdmitHash) {
        let doorman = self.doorman.clone();
        self.close(|connection| connection.is_member && !doorman.is_member(connection.node));
        let expelled = self.listed.extract_if(|&peer, _| !node_of(peer).is_some_and(|node| doorman.is_member(node)));
        expelled.for_each(|(peer, _)| _ = self.swarm.behaviour_mut().members.inner.lookup.remove_peer(&peer));
        let topic = IdentTopic::new(format!("compeer/1/{federation}"));
        if let Some(old) = self.topic.replace(topic.clone()).filter(|old| old.hash() != topic.hash()) {
            self.members().gossip.unsubscribe(&old);
        }
        self.members().gossip.subscribe(&topic).ok();
    }

    /// Whoever misses it gets it when notices are next brought level.
    fn gossip(&mut self, bytes: Vec<u8>) {
        if let Some(topic) = self.topic.clone() {
            self.members().gossip.publish(topic, bytes).ok();
        }
    }

    fn judge(&mut self, Rumour { id, from }: Rumour, is_passed_on: bool) {
        let verdict = if is_passed_on { MessageAcceptance::Accept } else { MessageAcceptance::Ignore };
        if let Some(from) = peer_of(from) {
            self.members().gossip.report_message_validation_result(&id.into(), &from, verdict);
        }
    }

    fn close(&mut self, is_due: impl Fn(&Connection) -> bool) {
        for (&id, connection) in self.connections.iter_mut().filter(|(_, connection)| is_due(connection)) {
            connection.is_closing = true;
            self.swarm.close_connection(id);
        }
    }

    fn connections_to(&self, peer: PeerId) -> impl Iterator<Item = &Connection> {
        self.connections.values().filter(move |connection| connection.peer == peer)
    }

    fn is_member(&self, peer: PeerId) -> bool {
        node_of(peer).is_some_and(|node| self.doorman.is_member(node))
    }

    fn connect(&mut self, peer: PeerId, addresses: &[Address], answer: oneshot::Sender<()>) {
        let is_member = self.is_member(peer);
        self.close(|connection| connection.peer == peer && connection.is_dialer && connection.is_member != is_member);
        let is_open = |connection: &&Connection| !connection.is_closing;
        let fits = self.connections_to(peer).filter(is_open).map(|connection| connection.is_member == is_member).max();
        if fits == Some(false) {
            // It called as a stranger, and may be waiting for its admit. It will call again.
            return;
        }
        let dial = self.dials.entry(peer).or_default();
        dial.answers.retain(|answer| !answer.is_closed());
        dial.answers.push(answer);
        dial.addresses = addresses.to_vec();
        if fits.is_some() {
            return self.note_route(peer);
        } else if dial.answers.len() > 1 {
            return;
        }
        self.dial(peer);
    }

    /// Those who waited for a connection that has closed meanwhile would else wait until they time out.
    fn dial_again(&mut self, peer: PeerId) {
        let is_awaited =
            self.dials.get(&peer).is_some_and(|dial| dial.answers.iter().any(|answer| !answer.is_closed()));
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

    /// A lookup dials the node itself, once a member has said where it is.
    fn look_up(&mut self, peer: PeerId) {
        if !self.is_member(peer) {
            self.dials.remove(&peer);
        } else if let Some(dial) = self.dials.get_mut(&peer).filter(|dial| dial.lookup.is_none()) {
            let lookup = &mut self.swarm.behaviour_mut().members.inner.lookup;
            lookup.remove_peer(&peer);
            self.listed.remove(&peer);
            dial.lookup = Some(lookup.get_closest_peers(peer));
        }
    }

    fn handle(&mut self, event: SwarmEvent<BehaviourEvent>) {
        match event {
            SwarmEvent::NewListenAddr { address, .. } => {
                let port = self.facts.borrow().bound.map(|bound| bound.port());
                let is_own = |own: &Address| !own.socket.ip().is_loopback() || Some(own.socket.port()) == port;
                if address_of(&address).is_some_and(|own| own.relay.is_none() && own.is_dialable() && is_own(&own)) {
                    self.swarm.add_external_address(address);
                    self.announce();
                }
            }
            SwarmEvent::ExpiredListenAddr { address, .. } => {
                self.swarm.remove_external_address(&address);
                self.announce();
            }
            SwarmEvent::ExternalAddrConfirmed { .. } | SwarmEvent::ExternalAddrExpired { .. } => self.announce(),
            SwarmEvent::ListenerClosed { listener_id, .. } => {
                self.relays.remove(&listener_id);
                self.find_relays();
            }
            SwarmEvent::ConnectionEstablished { peer_id, connection_id, endpoint, .. } => {
                self.take(connection_id, peer_id, &endpoint)
                    .unwrap_or_else(|| _ = self.swarm.close_connection(connection_id));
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
            SwarmEvent::Behaviour(BehaviourEvent::Members(event)) => self.hear(event),
            _ => {}
        }
    }

    fn hear(&mut self, event: MembersEvent) {
        match event {
            MembersEvent::Gossip(gossipsub::Event::Message { propagation_source: from, message_id: id, message }) => {
                let Some(from) = node_of(from) else { return };
                self.tell(Event::Gossip(Rumour { id: id.0, from }, message.data));
            }
            MembersEvent::Lookup(kad::Event::OutboundQueryProgressed { id, .. }) => {
                self.dials.retain(|_, dial| dial.lookup != Some(id));
            }
            MembersEvent::Identify(identify::Event::Received { connection_id, info, .. }) => {
                let Some(connection) = self.connections.get_mut(&connection_id) else { return };
                let is_local = connection.address.socket.ip().is_loopback();
                connection.may_relay =
                    connection.is_reachable && !is_local && info.protocols.contains(&relay::HOP_PROTOCOL_NAME);
                let is_useful =
                    |address: &Address| address.is_dialable() && (is_local || !address.socket.ip().is_loopback());
                let mut addresses: Vec<_> = info.listen_addrs.iter().filter_map(address_of).filter(is_useful).collect();
                addresses.sort_unstable();
                addresses.truncate(MAX_ADDRESSES);
                let (peer, node, reached) =
                    (connection.peer, connection.node, connection.is_reachable.then_some(connection.address));
                self.close_earlier_runs(connection_id, info.agent_version);
                self.list(peer, reached.into_iter().chain(addresses.iter().copied()).collect());
                self.tell(Event::Announced(node, addresses));
                self.find_relays();
            }
            MembersEvent::HolePunch(event) => tracing::debug!("{event:?}"),
            _ => {}
        }
    }

    /// After a quick restart, the other side's old connection still seems live, and would carry no news until it timed out.
    fn close_earlier_runs(&mut self, id: ConnectionId, agent: String) {
        let Some(connection) = self.connections.get_mut(&id) else { return };
        connection.agent = Some(agent.clone());
        let Connection { peer, made, .. } = *connection;
        let is_dead = |old: &Connection| match &old.agent {
            Some(earlier) => *earlier != agent,
            // That run ended before it named itself, if it has had twice the time that this one needed.
            None => old.made.elapsed() > 2 * made.elapsed(),
        };
        self.close(|old| old.peer == peer && old.made < made && is_dead(old));
    }

    /// Takes a new connection, unless the gate refuses it.
    fn take(&mut self, id: ConnectionId, peer: PeerId, endpoint: &ConnectedPoint) -> Option<()> {
        let (node, is_dialer, is_relayed) = (node_of(peer)?, endpoint.is_dialer(), endpoint.is_relayed());
        let address = address_of(match endpoint {
            ConnectedPoint::Listener { local_addr, .. } if is_relayed => local_addr,
            _ => endpoint.get_remote_address(),
        })?;
        let pass = (!is_dialer).then(|| self.doorman.enter(node, address.socket.ip()));
        if pass.as_ref().is_some_and(|pass| pass.class() > Class::Fold) {
            return None;
        }
        let is_member = self.swarm.behaviour().members.has(id);
        let is_reachable = is_dialer && !is_relayed && self.connections_to(peer).all(|old| old.address.relay.is_none());
        // The peer has lost the old ones, as in a restart, and streams opened on them would hang.
        self.close(|old| old.peer == peer && old.made.elapsed() > CROSSING);
        let (may_relay, is_closing, made) = (false, false, Instant::now());
        let new = Connection {
            peer,
            node,
            address,
            is_dialer,
            is_member,
            is_reachable,
            may_relay,
            is_closing,
            made,
            agent: None,
            _pass: pass,
        };
        self.connections.insert(id, new);
        let worth = |connection: &Connection| {
            (!connection.is_closing, connection.is_member, connection.address.relay.is_none())
        };
        let best = self.connections_to(peer).map(worth).max()?;
        self.close(|other| other.peer == peer && worth(other) < best);
        self.note_route(peer);
        if is_member && is_reachable {
            self.list(peer, vec![address]);
            self.tell(Event::Reached(node, address));
        } else if is_member && !is_dialer {
            self.tell(Event::Called(node));
        }
        Some(())
    }

    /// Answers those who wait for a connection, once a stream can no longer land on one that is closing.
    fn note_route(&mut self, peer: PeerId) {
        let open = self.connections_to(peer).find(|connection| !connection.is_closing);
        let route =
            open.filter(|open| open.is_member).map(|open| open.address.relay.map_or(Route::Direct, |_| Route::Relayed));
        if open.is_some() && self.connections_to(peer).all(|connection| !connection.is_closing) {
            self.dials.remove(&peer).into_iter().flat_map(|dial| dial.answers).for_each(|answer| _ = answer.send(()));
        }
        let Some(node) = node_of(peer) else { return };
        self.facts.send_modify(|facts| match route {
            Some(route) => _ = facts.routes.insert(node, route),
            None => _ = facts.routes.remove(&node),
        });
    }

    /// Makes these a member's addresses in the lookup table.
    fn list(&mut self, peer: PeerId, addresses: Vec<Address>) {
        let old = self.listed.insert(peer, addresses.clone()).unwrap_or_default();
        let lookup = &mut self.members().lookup;
        addresses.iter().for_each(|&address| _ = lookup.add_address(&peer, multiaddr(address)));
        let gone = old.into_iter().filter(|old| !addresses.contains(old));
        gone.for_each(|address| _ = lookup.remove_address(&peer, &multiaddr(address)));
    }

    /// A node that has stated no public address cannot know whether it can be dialled, so it has relays in any case.
    fn find_relays(&mut self) {
        let needs_relays = self.role.is_serving && self.public_addresses.is_empty();
        for connection in self.connections.values_mut().filter(|connection| needs_relays && !connection.is_closing) {
            let is_due = self.relays.len() < RELAYS && !self.relays.values().any(|&relay| relay == connection.peer);
            if is_due && std::mem::take(&mut connection.may_relay) {
                let listener =
                    self.swarm.listen_on(multiaddr(Address { relay: Some(connection.node), ..connection.address }));
                self.relays.extend(listener.map(|listener| (listener, connection.peer)));
            }
        }
    }

    fn announce(&mut self) {
        let mut addresses: Vec<_> = self.swarm.external_addresses().filter_map(address_of).collect();
        let is_stated = |address: &Address| self.public_addresses.contains(&address.socket);
        addresses.sort_by_key(|own| (!is_stated(own), own.socket.ip().is_loopback(), own.relay.is_none(), *own));
        addresses.truncate(MAX_ADDRESSES);
        self.facts.send_modify(|facts| facts.addresses = addresses);
        let peers: Vec<_> = self.connections.values().filter(|open| open.is_member).map(|open| open.peer).collect();
        self.members().identify.push(peers);
    }
}
