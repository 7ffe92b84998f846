//! The changing state of the modelled network: each node's interface, the connections, and the bytes under way.

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    task::Waker,
    time::Duration,
};

use compeer_peering::{Stream, mesh::Event};
use compeer_protocol::mesh::NodeId;
use tokio::{sync::mpsc, time::Instant};

use super::traffic::Traffic;
use crate::random::Random;

/// How long it takes a node to notice that the other end of a stream is gone.
const IDLE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a connection without streams stays open.
const LINGER: Duration = Duration::from_secs(30);

pub(super) struct State {
    pub(super) random: Random,
    /// The interface of each node, by the node's index.
    pub(super) interfaces: Vec<Interface>,
    /// The open streams, by their ids.
    pub(super) streams: BTreeMap<u64, StreamState>,
    last_stream_id: u64,
    /// The connections, by the [`pair`] of nodes that they join.
    pub(super) connections: HashMap<[usize; 2], Connection>,
    pub(super) traffic: Traffic,
    /// A hash of every message so far, by which two runs can be shown to be the same.
    pub(super) trace: blake3::Hasher,
}

/// One node's attachment to the network.
pub(super) struct Interface {
    pub(super) is_up: bool,
    /// Has a bit set for each partition that has cut this node off. Only nodes with equal bits can reach each other.
    pub(super) partitions: u32,
    /// The time until which the node's outgoing bandwidth is taken.
    pub(super) sending_until: Instant,
    /// The time until which the node's incoming bandwidth is taken.
    pub(super) receiving_until: Instant,
    /// Hands the node the mesh streams that others open to it.
    pub(super) mesh_listener: Option<mpsc::Sender<(NodeId, Box<dyn Stream>)>>,
    /// Tells the node's mesh of new connections and of gossip.
    pub(super) mesh_events: Option<mpsc::Sender<Event>>,
    /// Hands the node the NNTP connections that its peers open to it, each with the peer's index.
    pub(super) feed_listener: Option<mpsc::Sender<(usize, Box<dyn Stream>)>>,
}

pub(super) struct Connection {
    pub(super) relay: Option<usize>,
    open_streams: usize,
    last_used: Instant,
}

/// The state that the two ends of a stream share.
pub(super) struct StreamState {
    /// The node that opened the stream, then the node that accepted it.
    pub(super) ends: [usize; 2],
    pub(super) relay: Option<usize>,
    /// The bytes under way towards each end, in the order of `ends`.
    pub(super) queues: [ReceiveQueue; 2],
    /// If a fault has cut the stream, the time at which its ends notice that.
    pub(super) fails_at: Option<Instant>,
}

/// The bytes that are under way towards one end of a stream.
#[derive(Default)]
pub(super) struct ReceiveQueue {
    /// The pieces that have not been read, each with the time at which it arrives. An empty piece ends the stream.
    pub(super) pieces: VecDeque<(Instant, Vec<u8>)>,
    pub(super) reader: Option<Waker>,
    /// Whether the end that would read the bytes has been dropped.
    pub(super) is_abandoned: bool,
}

/// Returns two nodes with the lower first, which is how a pair is named whichever of them sends.
pub(super) fn pair(a: usize, b: usize) -> [usize; 2] {
    [a.min(b), a.max(b)]
}

/// Returns whether two nodes, and their relay if they have one, are all up and on the same side of every partition.
pub(super) fn is_path_up(interfaces: &[Interface], [a, b]: [usize; 2], relay: Option<usize>) -> bool {
    let is_reachable = |node: usize| interfaces[node].is_up && interfaces[node].partitions == interfaces[a].partitions;
    is_reachable(a) && is_reachable(b) && relay.is_none_or(is_reachable)
}

impl State {
    /// Makes the state of a network whose nodes are all down.
    pub(super) fn new(random: Random, node_count: usize, start: Instant) -> Self {
        let interface = |_| Interface {
            is_up: false,
            partitions: 0,
            sending_until: start,
            receiving_until: start,
            mesh_listener: None,
            mesh_events: None,
            feed_listener: None,
        };
        Self {
            random,
            interfaces: (0..node_count).map(interface).collect(),
            streams: BTreeMap::new(),
            last_stream_id: 0,
            connections: HashMap::new(),
            traffic: Traffic::default(),
            trace: blake3::Hasher::new(),
        }
    }

    /// Returns the connection between two nodes, unless there is none or it has been idle for long enough to close.
    pub(super) fn connection(&self, a: usize, b: usize) -> Option<&Connection> {
        self.connections.get(&pair(a, b)).filter(|open| open.open_streams > 0 || open.last_used.elapsed() < LINGER)
    }

    pub(super) fn add_connection(&mut self, [a, b]: [usize; 2], relay: Option<usize>) {
        self.connections.insert(pair(a, b), Connection { relay, open_streams: 0, last_used: Instant::now() });
    }

    /// Adds a stream to the connection between two nodes, and returns the stream's id.
    pub(super) fn add_stream(&mut self, ends: [usize; 2], relay: Option<usize>) -> u64 {
        self.last_stream_id += 1;
        self.streams
            .insert(self.last_stream_id, StreamState { ends, relay, queues: Default::default(), fails_at: None });
        if let Some(connection) = self.connections.get_mut(&pair(ends[0], ends[1])) {
            connection.open_streams += 1;
        }
        self.last_stream_id
    }

    /// Records that one end of a stream has been dropped, and removes the stream once both have been.
    pub(super) fn abandon_stream(&mut self, id: u64, end: usize) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        stream.queues[end] = ReceiveQueue { is_abandoned: true, ..ReceiveQueue::default() };
        if !stream.queues[1 - end].is_abandoned {
            return;
        }
        // A stream that was cut has lost its connection. Any connection that the pair has now is a newer one.
        if stream.fails_at.is_none()
            && let Some(connection) = self.connections.get_mut(&pair(stream.ends[0], stream.ends[1]))
        {
            connection.open_streams -= 1;
            connection.last_used = Instant::now();
        }
        self.streams.remove(&id);
    }

    /// Drops the connections, and cuts the streams, whose path is no longer up.
    pub(super) fn cut_broken_paths(&mut self) {
        self.connections.retain(|&ends, connection| is_path_up(&self.interfaces, ends, connection.relay));
        for stream in self.streams.values_mut() {
            if !is_path_up(&self.interfaces, stream.ends, stream.relay) {
                stream.cut();
            }
        }
    }

    /// Tells a node's mesh of an event. The event is lost if the mesh is not running, or its queue is full.
    pub(super) fn tell_mesh(&self, node: usize, event: Event) {
        if let Some(events) = &self.interfaces[node].mesh_events {
            events.try_send(event).ok();
        }
    }
}

impl StreamState {
    /// Sends a piece towards one end of the stream. It is lost if the stream has been cut.
    pub(super) fn push(&mut self, end: usize, arrival: Instant, piece: Vec<u8>) {
        if self.fails_at.is_none() {
            self.queues[end].pieces.push_back((arrival, piece));
            self.queues[end].wake_reader();
        }
    }

    fn cut(&mut self) {
        self.fails_at.get_or_insert(Instant::now() + IDLE_TIMEOUT);
        for queue in &mut self.queues {
            queue.pieces.clear();
            queue.wake_reader();
        }
    }
}

impl ReceiveQueue {
    fn wake_reader(&mut self) {
        if let Some(reader) = self.reader.take() {
            reader.wake();
        }
    }
}
