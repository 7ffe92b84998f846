//! Stands in for libp2p: carries a node's mesh streams and gossip over the modelled network.

use std::{net::SocketAddr, sync::Arc};

use compeer_peering::{
    Stream,
    mesh::{Event, Incoming, MeshError, Network, Route, Rumour},
};
use compeer_protocol::mesh::{Address, AdmitHash, NodeId};
use futures::{FutureExt, StreamExt, future::BoxFuture};
use rand::RngExt;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use super::{
    net::Net,
    pipe::Pipe,
    state::{State, is_path_up},
    tap::Tap,
    traffic::TrafficKind,
};

/// The number of nodes to which gossipsub passes a message.
const GOSSIP_DEGREE: usize = 6;
const QUEUE_LENGTH: usize = 1024;

/// One node's access to the modelled network, as its mesh uses it.
pub(crate) struct MeshPort {
    net: Arc<Net>,
    node: usize,
}

impl MeshPort {
    pub(crate) fn open(net: &Arc<Net>, node: usize) -> (Box<Self>, Incoming) {
        let (listener, mut opened) = mpsc::channel(QUEUE_LENGTH);
        let (event_sender, events) = mpsc::channel(QUEUE_LENGTH);
        let interface = &mut net.state.lock().interfaces[node];
        interface.mesh_listener = Some(listener);
        interface.mesh_events = Some(event_sender);
        let streams = futures::stream::poll_fn(move |context| opened.poll_recv(context)).boxed();
        (Box::new(Self { net: net.clone(), node }), Incoming { streams, events })
    }

    /// Returns each other member that this node's gossip can reach, with the number of hops that it takes.
    fn gossip_hops(&self, state: &State) -> Vec<(usize, u32)> {
        let profiles = &self.net.profiles;
        let hears = |node: usize| profiles[node].is_member && is_path_up(&state.interfaces, [self.node, node], None);
        if profiles[self.node].neighbours.is_none() {
            let hops = profiles.len().ilog(GOSSIP_DEGREE) + 1;
            return (0..profiles.len())
                .filter(|&node| node != self.node && hears(node))
                .map(|node| (node, hops))
                .collect();
        }
        // This is a breadth-first search, in which `reached` is also the queue.
        let mut reached = vec![(self.node, 0)];
        let mut is_reached = vec![false; profiles.len()];
        is_reached[self.node] = true;
        let mut next = 0;
        while let Some(&(node, hops)) = reached.get(next) {
            for &neighbour in profiles[node].neighbours.iter().flatten() {
                if hears(neighbour) && !is_reached[neighbour] {
                    is_reached[neighbour] = true;
                    reached.push((neighbour, hops + 1));
                }
            }
            next += 1;
        }
        reached.split_off(1)
    }

    /// Counts the traffic of a message of gossip. Returns the members that get it, each after its time of arrival,
    /// earliest first.
    fn plan_gossip(&self, bytes: &[u8]) -> Vec<(Instant, usize)> {
        let net = &self.net;
        let state = &mut *net.state.lock();
        let reached = self.gossip_hops(state);
        net.record(state, [self.node, self.node], TrafficKind::Notices, bytes);
        // Each member passes the message on to all its gossip partners but the one from which it came.
        let copies = reached.len() * reached.len().min(GOSSIP_DEGREE - 1);
        state.traffic.add_to_total(TrafficKind::Notices, bytes.len() * copies);
        let mut arrivals = Vec::new();
        for (node, hops) in reached {
            let jitter: f64 = state.random.random_range(0.5..1.5);
            let delay = net.latency([self.node, node], None).mul_f64(f64::from(hops) * jitter);
            let is_lost = state.random.random_bool(net.loss);
            if !is_lost {
                arrivals.push((Instant::now() + delay, node));
            }
        }
        arrivals.sort_unstable();
        arrivals
    }
}

/// Returns a future that does nothing, for the parts of libp2p that are not modelled.
fn done<'a>() -> BoxFuture<'a, ()> {
    async {}.boxed()
}

impl Network for MeshPort {
    fn bound(&self) -> Option<SocketAddr> {
        None
    }

    fn addresses(&self) -> Vec<Address> {
        Vec::new()
    }

    fn route(&self, node: NodeId) -> Option<Route> {
        let &other = self.net.by_id.get(&node)?;
        let relay = self.net.state.lock().connection(self.node, other)?.relay;
        Some(if relay.is_some() { Route::Relayed } else { Route::Direct })
    }

    fn open<'a>(&'a self, node: NodeId, _: &'a [Address]) -> BoxFuture<'a, Result<Box<dyn Stream>, MeshError>> {
        Box::pin(async move {
            let net = &self.net;
            let own_id = net.profiles[self.node].id;
            let &other = net.by_id.get(&node).ok_or(MeshError::NoAddress)?;
            let Some(stream) = net.open_stream([self.node, other]).await else {
                return Err(MeshError::Unreachable(net.profiles[other].name.to_string()));
            };
            let [near, far] = Pipe::pair(net, stream.id, Tap::of_mesh(net.profiles[other].kind.lie));
            if stream.is_new_connection {
                net.state.lock().tell_mesh(other, Event::Called(own_id));
            }
            // The lock must not be held while sending: a pipe that cannot be sent is dropped, which takes the lock.
            let listener = net.state.lock().interfaces[other].mesh_listener.clone();
            if let Some(listener) = listener {
                listener.try_send((own_id, Box::new(far))).ok();
            }
            Ok(Box::new(near) as _)
        })
    }

    fn disconnect(&self, _: NodeId) -> BoxFuture<'_, ()> {
        done()
    }

    fn follow(&self, _: AdmitHash) -> BoxFuture<'_, ()> {
        done()
    }

    fn gossip(&self, bytes: Vec<u8>) -> BoxFuture<'_, ()> {
        let arrivals = self.plan_gossip(&bytes);
        let net = self.net.clone();
        let from = net.profiles[self.node].id;
        tokio::spawn(async move {
            for (time, node) in arrivals {
                if time > Instant::now() {
                    sleep_until(time).await;
                }
                net.state.lock().tell_mesh(node, Event::Gossip(Rumour { id: Vec::new(), from }, bytes.clone()));
            }
        });
        done()
    }

    fn judge(&self, _: Rumour, _: bool) -> BoxFuture<'_, ()> {
        done()
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        done()
    }
}
