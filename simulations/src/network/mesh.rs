//! What stands in for libp2p.

use std::{net::SocketAddr, sync::Arc, time::Duration};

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

use super::{Cargo, Net, State, Tap};

/// gossipsub passes a message to this many nodes.
const GOSSIP_DEGREE: usize = 6;
const QUEUE: usize = 1024;

pub(crate) struct MeshPort {
    net: Arc<Net>,
    node: usize,
}

impl MeshPort {
    pub(crate) fn open(net: &Arc<Net>, node: usize) -> (Box<Self>, Incoming) {
        let ((streams, mut opened), (events, told)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
        let line = &mut net.state.lock().lines[node];
        (line.streams, line.events) = (Some(streams), Some(events));
        let streams = futures::stream::poll_fn(move |context| opened.poll_recv(context)).boxed();
        (Box::new(Self { net: net.clone(), node }), Incoming { streams, events: told })
    }

    /// How many steps gossip takes to each member that it can reach.
    fn hops(&self, state: &State) -> Vec<(usize, u32)> {
        let parts = &self.net.parts;
        let hears = |&node: &usize| parts[node].is_member && State::joins(&state.lines, [self.node, node], None);
        if parts[self.node].neighbours.is_none() {
            let hops = parts.len().ilog(GOSSIP_DEGREE) + 1;
            return (0..parts.len()).filter(|&node| node != self.node).filter(hears).map(|node| (node, hops)).collect();
        }
        let (mut reached, mut is_reached, mut next) = (vec![(self.node, 0)], vec![false; parts.len()], 0);
        is_reached[self.node] = true;
        while let Some(&(node, hops)) = reached.get(next) {
            let neighbours = parts[node].neighbours.iter().flatten().copied().filter(hears);
            reached.extend(
                neighbours
                    .filter(|&other| !std::mem::replace(&mut is_reached[other], true))
                    .map(|other| (other, hops + 1)),
            );
            next += 1;
        }
        reached.split_off(1)
    }
}

fn tell(state: &State, node: usize, event: Event) {
    state.lines[node].events.as_ref().map(|events| events.try_send(event).ok());
}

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
        let relay = self.net.state.lock().connection(self.node, *self.net.by_id.get(&node)?)?.relay;
        Some(relay.map_or(Route::Direct, |_| Route::Relayed))
    }

    fn open<'a>(&'a self, node: NodeId, _: &'a [Address]) -> BoxFuture<'a, Result<Box<dyn Stream>, MeshError>> {
        Box::pin(async move {
            let (net, own) = (&self.net, self.net.parts[self.node].id);
            let &other = net.by_id.get(&node).ok_or(MeshError::NoAddress)?;
            let opened = net.open([self.node, other], Tap::of_mesh(net.parts[other].kind.lie)).await;
            let ([near, far], is_new) =
                opened.ok_or_else(|| MeshError::Unreachable(net.parts[other].name.to_string()))?;
            if is_new {
                tell(&net.state.lock(), other, Event::Called(own));
            }
            let door = net.state.lock().lines[other].streams.clone();
            door.map(|door| door.try_send((own, Box::new(far))).ok());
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
        let (net, from, state) = (self.net.clone(), self.node, &mut *self.net.state.lock());
        let (mut arrivals, reached) = (Vec::new(), self.hops(state));
        net.note(state, [from, from], Cargo::Notices, &bytes);
        state.traffic.bytes[Cargo::Notices as usize] +=
            (bytes.len() * reached.len() * reached.len().min(GOSSIP_DEGREE - 1)) as u64;
        for (node, hops) in reached {
            let delay: Duration =
                net.latency([from, node], None).mul_f64(f64::from(hops) * state.random.random_range(0.5..1.5));
            arrivals.extend((!state.random.random_bool(net.loss)).then(|| (Instant::now() + delay, node)));
        }
        arrivals.sort_unstable();
        tokio::spawn(async move {
            for (time, node) in arrivals {
                if time > Instant::now() {
                    sleep_until(time).await;
                }
                tell(
                    &net.state.lock(),
                    node,
                    Event::Gossip(Rumour { id: Vec::new(), from: net.parts[from].id }, bytes.clone()),
                );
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
