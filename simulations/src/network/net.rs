//! Decides whether one node can dial another, and when the bytes that it sends arrive.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::mesh::NodeId;
use parking_lot::Mutex;
use rand::RngExt;
use tokio::time::{Instant, sleep};

use super::{
    state::{State, is_path_up},
    traffic::{Traffic, TrafficKind},
};
use crate::{profile::NodeProfile, random::random_for, scenario::Scenario};

/// How long a dial that nobody answers takes to fail.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const PACKET_BYTES: usize = 1200;
/// The size of a QUIC handshake with libp2p's certificates, counting both directions.
const HANDSHAKE_BYTES: usize = 4000;
/// Of the pairs in which both nodes are behind NAT, the share that get a direct connection by hole punching.
const HOLE_PUNCHING_SHARE: f64 = 0.7;

/// The network between the nodes of one run.
pub(crate) struct Net {
    pub(super) profiles: Arc<[NodeProfile]>,
    /// Each node's index, by its id.
    pub(super) by_id: HashMap<NodeId, usize>,
    /// The chance that a packet, or a message of gossip, is lost.
    pub(super) loss: f64,
    pub(super) start: Instant,
    pub(super) state: Mutex<State>,
}

/// A way from one node to another.
#[derive(Clone, Copy)]
struct Path {
    /// The member that passes the bytes on. It is `None` if the path is direct.
    relay: Option<usize>,
}

/// A stream that has just been opened.
pub(super) struct OpenedStream {
    pub(super) id: u64,
    pub(super) is_new_connection: bool,
}

/// The times that one piece of a stream takes to cross the network.
pub(super) struct Transfer {
    /// When the piece has stopped taking up bandwidth, at both nodes and at any relay.
    pub(super) sent: Instant,
    pub(super) arrival: Instant,
}

impl Net {
    pub(crate) fn new(scenario: &Scenario, profiles: Arc<[NodeProfile]>) -> Arc<Self> {
        let start = Instant::now();
        let state = Mutex::new(State::new(random_for("network", scenario.seed), profiles.len(), start));
        let by_id = profiles.iter().enumerate().map(|(node, profile)| (profile.id, node)).collect();
        Arc::new(Self { profiles, by_id, loss: scenario.network.loss.0, start, state })
    }

    /// Returns the virtual time since the run began.
    pub(crate) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) fn plug_in(&self, node: usize) {
        self.state.lock().interfaces[node].is_up = true;
    }

    pub(crate) fn unplug(&self, node: usize) {
        let state = &mut *self.state.lock();
        state.interfaces[node].is_up = false;
        state.cut_broken_paths();
    }

    /// Moves these nodes to the other side of a partition. The first call cuts them off, and the second brings them back.
    pub(crate) fn switch_sides(&self, partition: usize, nodes: &[usize]) {
        let state = &mut *self.state.lock();
        for &node in nodes {
            state.interfaces[node].partitions ^= 1 << partition;
        }
        state.cut_broken_paths();
    }

    pub(crate) fn traffic(&self) -> Traffic {
        self.state.lock().traffic.clone()
    }

    pub(crate) fn start_counting_by_pair(&self) {
        self.state.lock().traffic.by_pair = Some(BTreeMap::new());
    }

    /// Returns the bytes that each pair of nodes has exchanged since `start_counting_by_pair` was called.
    pub(crate) fn stop_counting_by_pair(&self) -> BTreeMap<[usize; 2], u64> {
        self.state.lock().traffic.by_pair.take().unwrap_or_default()
    }

    /// Returns a hash of every message so far, with its time, sender and receiver.
    pub(crate) fn trace_hash(&self) -> String {
        self.state.lock().trace.finalize().to_hex()[..32].to_owned()
    }

    /// Adds a message to the counts of traffic and to the trace hash.
    pub(super) fn record(&self, state: &mut State, [from, to]: [usize; 2], kind: TrafficKind, message: &[u8]) {
        state.traffic.add([from, to], kind, message.len());
        let envelope = [self.elapsed().as_millis() as u64, from as u64, to as u64].map(u64::to_be_bytes);
        state.trace.update(envelope.as_flattened()).update(message);
    }

    /// Returns the one-way delay between two nodes.
    pub(super) fn latency(&self, [a, b]: [usize; 2], relay: Option<usize>) -> Duration {
        let detour = relay.map_or(Duration::ZERO, |relay| 2 * self.profiles[relay].latency);
        self.profiles[a].latency + self.profiles[b].latency + detour
    }

    /// Reserves bandwidth for a piece of a stream at the sender, the receiver and any relay, and returns its times.
    pub(super) fn transfer(
        &self,
        state: &mut State,
        [from, to]: [usize; 2],
        relay: Option<usize>,
        bytes: usize,
    ) -> Transfer {
        let mut sent = self.reserve(&mut state.interfaces[from].sending_until, from, bytes);
        if let Some(relay) = relay {
            sent = sent.max(self.reserve(&mut state.interfaces[relay].sending_until, relay, bytes));
            state.traffic.relayed += bytes as u64;
        }
        sent = sent.max(self.reserve(&mut state.interfaces[to].receiving_until, to, bytes));

        let packets = bytes.div_ceil(PACKET_BYTES);
        let is_packet_lost = state.random.random_bool(1.0 - (1.0 - self.loss).powi(packets as i32));
        // A lost packet is sent again one round trip later.
        let trips = if is_packet_lost { 3 } else { 1 };
        Transfer { sent, arrival: sent + self.latency([from, to], relay) * trips }
    }

    /// Moves `busy_until` on by the time that the bytes take at a node's bandwidth, and returns its new value.
    fn reserve(&self, busy_until: &mut Instant, node: usize, bytes: usize) -> Instant {
        let duration = Duration::from_secs_f64(bytes as f64 / self.profiles[node].bytes_per_s);
        *busy_until = Instant::now().max(*busy_until) + duration;
        *busy_until
    }

    /// Returns the path of the connection between two nodes or, if there is none, the path that a dial would take.
    /// Returns `None` if a dial would fail.
    fn find_path(&self, state: &State, [from, to]: [usize; 2]) -> Option<Path> {
        if let Some(connection) = state.connection(from, to) {
            return Some(Path { relay: connection.relay });
        }
        let caller = &self.profiles[from];
        let called = &self.profiles[to];
        if !caller.can_reach(to) || !is_path_up(&state.interfaces, [from, to], None) {
            return None;
        }
        if !called.kind.nat {
            return Some(Path { relay: None });
        }
        // A node behind NAT is reached only with a relay's help, even if the connection then becomes direct.
        if !caller.is_member || !called.is_member {
            return None;
        }
        let may_relay = |&node: &usize| {
            let profile = &self.profiles[node];
            profile.is_member && !profile.kind.nat && is_path_up(&state.interfaces, [from, to], Some(node))
        };
        let relay = (to..self.profiles.len()).chain(0..to).find(may_relay)?;
        // The draw comes from the two ids, so that a pair has the same result every time.
        let draw = f64::from(caller.id.as_bytes()[1] ^ called.id.as_bytes()[1]) / 256.0;
        let is_direct = !caller.kind.nat || draw < HOLE_PUNCHING_SHARE;
        Some(Path { relay: if is_direct { None } else { Some(relay) } })
    }

    /// Opens a stream from the first node to the second, on a new connection if they have none. It takes as long as
    /// the handshake would, and returns `None` if the second node cannot be reached.
    pub(super) async fn open_stream(&self, ends: [usize; 2]) -> Option<OpenedStream> {
        let [from, to] = ends;
        let Some(path) = self.find_path(&self.state.lock(), ends) else {
            sleep(DIAL_TIMEOUT).await;
            return None;
        };
        let round_trips = if self.state.lock().connection(from, to).is_some() { 1 } else { 2 };
        sleep(self.latency(ends, path.relay) * 2 * round_trips).await;

        // The network may have changed during the handshake.
        let state = &mut *self.state.lock();
        let Path { relay } = self.find_path(state, ends)?;
        let is_new_connection = state.connection(from, to).is_none();
        if is_new_connection {
            state.add_connection(ends, relay);
            state.traffic.add([from, to], TrafficKind::Handshakes, HANDSHAKE_BYTES);
        }
        Some(OpenedStream { id: state.add_stream(ends, relay), is_new_connection })
    }
}
