//! The modelled network: who can reach whom, and how long bytes take.

mod feeds;
mod mesh;
mod pipe;
mod tap;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};

use compeer_peering::{Stream, mesh::Event};
use compeer_protocol::mesh::NodeId;
pub(crate) use feeds::{FeedDialer, take_feeds};
pub(crate) use mesh::MeshPort;
use parking_lot::Mutex;
use pipe::{Duct, Pipe};
use rand::RngExt;
use tap::Tap;
pub(crate) use tap::{Cargo, Traffic};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::{Random, Scenario, cast::Part, random_for};

/// How long a dial that nobody answers takes to fail.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
/// How long it takes to notice that the other side is gone.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a connection without streams stays open.
const LINGER: Duration = Duration::from_secs(30);
const PACKET_BYTES: usize = 1200;
/// Of QUIC with libp2p's certificates, both ways.
const HANDSHAKE_BYTES: usize = 4000;
/// Of pairs behind NAT, the share that punch a hole.
const PUNCHED: f64 = 0.7;

pub(crate) struct Net {
    parts: Arc<[Part]>,
    by_id: HashMap<NodeId, usize>,
    loss: f64,
    start: Instant,
    state: Mutex<State>,
}

struct State {
    random: Random,
    lines: Vec<Line>,
    ducts: BTreeMap<u64, Duct>,
    ducts_made: u64,
    /// By their ends, the lower first.
    connections: HashMap<[usize; 2], Connection>,
    traffic: Traffic,
    trace: blake3::Hasher,
}

/// One node's place on the network.
struct Line {
    is_up: bool,
    /// A bit for each partition that it is on the far side of.
    side: u32,
    sending_until: Instant,
    receiving_until: Instant,
    streams: Option<mpsc::Sender<(NodeId, Box<dyn Stream>)>>,
    events: Option<mpsc::Sender<Event>>,
    feeds: Option<mpsc::Sender<(usize, Pipe)>>,
}

struct Connection {
    relay: Option<usize>,
    streams: usize,
    last_used: Instant,
}

fn pair(a: usize, b: usize) -> [usize; 2] {
    [a.min(b), a.max(b)]
}

impl State {
    fn joins(lines: &[Line], [a, b]: [usize; 2], relay: Option<usize>) -> bool {
        [a, b].into_iter().chain(relay).all(|node| lines[node].is_up && lines[node].side == lines[a].side)
    }

    fn connection(&self, a: usize, b: usize) -> Option<&Connection> {
        self.connections.get(&pair(a, b)).filter(|open| open.streams > 0 || open.last_used.elapsed() < LINGER)
    }

    /// Breaks what a fault has cut.
    fn sever(&mut self) {
        let Self { lines, ducts, connections, .. } = self;
        connections.retain(|&ends, connection| Self::joins(lines, ends, connection.relay));
        let cut = ducts.values_mut().filter(|duct| !Self::joins(lines, duct.ends, duct.relay));
        cut.for_each(|duct| duct.cut(Instant::now() + IDLE_TIMEOUT));
    }
}

impl Net {
    pub(crate) fn new(scenario: &Scenario, parts: Arc<[Part]>) -> Arc<Self> {
        let start = Instant::now();
        let line = |_| {
            let (streams, events, feeds) = Default::default();
            Line { is_up: false, side: 0, sending_until: start, receiving_until: start, streams, events, feeds }
        };
        let (ducts, connections, traffic, trace) = Default::default();
        let (random, lines) = (random_for("network", scenario.seed), parts.iter().map(line).collect());
        let state = Mutex::new(State { random, lines, ducts, ducts_made: 0, connections, traffic, trace });
        let by_id = parts.iter().enumerate().map(|(n, part)| (part.id, n)).collect();
        Arc::new(Self { parts, by_id, loss: scenario.network.loss.0, start, state })
    }

    /// Since the run began.
    pub(crate) fn clock(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) fn set_up(&self, node: usize, is_up: bool) {
        let state = &mut *self.state.lock();
        state.lines[node].is_up = is_up;
        if !is_up {
            state.sever();
        }
    }

    /// Moves these nodes to the far side of a partition, or back.
    pub(crate) fn cross(&self, partition: usize, nodes: &[usize]) {
        let state = &mut *self.state.lock();
        nodes.iter().for_each(|&node| state.lines[node].side ^= 1 << partition);
        state.sever();
    }

    pub(crate) fn with_traffic<T>(&self, read: impl FnOnce(&mut Traffic) -> T) -> T {
        read(&mut self.state.lock().traffic)
    }

    /// Of every message so far, with its time, sender and receiver.
    pub(crate) fn trace_hash(&self) -> String {
        self.state.lock().trace.finalize().to_hex()[..32].to_owned()
    }

    fn note(&self, state: &mut State, [from, to]: [usize; 2], cargo: Cargo, message: &[u8]) {
        state.traffic.add(pair(from, to), cargo, message.len());
        let facts = [self.clock().as_millis() as u64, from as u64, to as u64].map(u64::to_be_bytes);
        state.trace.update(facts.as_flattened()).update(message);
    }

    /// One way.
    fn latency(&self, [a, b]: [usize; 2], relay: Option<usize>) -> Duration {
        self.parts[a].latency
            + self.parts[b].latency
            + relay.map_or(Duration::ZERO, |relay| 2 * self.parts[relay].latency)
    }

    /// Puts bytes on the lines, and gives when they have left and when they arrive.
    fn carry(&self, state: &mut State, [from, to]: [usize; 2], relay: Option<usize>, bytes: usize) -> [Instant; 2] {
        let (now, latency) = (Instant::now(), self.latency([from, to], relay));
        let occupy = |until: &mut Instant, node: usize| {
            *until = now.max(*until) + Duration::from_secs_f64(bytes as f64 / self.parts[node].bytes_per_s);
            *until
        };
        let left = occupy(&mut state.lines[from].sending_until, from);
        let relayed = relay.map_or(left, |relay| occupy(&mut state.lines[relay].sending_until, relay));
        let passed = left.max(relayed).max(occupy(&mut state.lines[to].receiving_until, to));
        state.traffic.relayed += relay.map_or(0, |_| bytes as u64);
        // What is lost is sent again a round trip later.
        let is_lost = state.random.random_bool(1.0 - (1.0 - self.loss).powi(bytes.div_ceil(PACKET_BYTES) as i32));
        [passed, passed + latency * if is_lost { 3 } else { 1 }]
    }

    /// Whether a dial would get through, and by which relay.
    fn way(&self, state: &State, [from, to]: [usize; 2]) -> Option<Option<usize>> {
        let (caller, called) = (&self.parts[from], &self.parts[to]);
        if !caller.can_reach(to) || !State::joins(&state.lines, [from, to], None) {
            return None;
        } else if !called.kind.nat {
            return Some(None);
        }
        let may_relay = |&node: &usize| {
            let part = &self.parts[node];
            part.is_member && !part.kind.nat && State::joins(&state.lines, [from, to], Some(node))
        };
        let relay =
            (to..self.parts.len()).chain(0..to).find(may_relay).filter(|_| caller.is_member && called.is_member)?;
        let luck = f64::from(caller.id.as_bytes()[1] ^ called.id.as_bytes()[1]) / 256.0;
        Some((caller.kind.nat && luck >= PUNCHED).then_some(relay))
    }

    /// Opens a stream, on a new connection if need be. Gives both its ends, and whether the connection is new.
    async fn open(self: &Arc<Self>, ends: [usize; 2], taps: [Tap; 2]) -> Option<([Pipe; 2], bool)> {
        let [from, to] = ends;
        let find = |state: &State| state.connection(from, to).map(|open| open.relay).or_else(|| self.way(state, ends));
        let (way, round_trips) = {
            let state = &*self.state.lock();
            (find(state), if state.connection(from, to).is_some() { 1 } else { 2 })
        };
        sleep(way.map_or(DIAL_TIMEOUT, |relay| self.latency(ends, relay) * 2 * round_trips)).await;
        let state = &mut *self.state.lock();
        let (relay, is_new) = (way.and(find(state))?, state.connection(from, to).is_none());
        if is_new {
            state.connections.insert(pair(from, to), Connection { relay, streams: 0, last_used: Instant::now() });
            state.traffic.add(pair(from, to), Cargo::Handshakes, HANDSHAKE_BYTES);
        }
        Some((Pipe::pair(self, state, ends, relay, taps), is_new))
    }
}
