//! The real network: libp2p over QUIC.

use std::{collections::HashMap, io, net::SocketAddr, sync::Arc, time::Duration};

use compeer_protocol::mesh::{Address, AdmitHash, Identity, NodeId, PROTOCOL};
use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, ready},
};
use libp2p::StreamProtocol;
use tokio::{
    sync::{Mutex, mpsc, oneshot, watch},
    time::timeout,
};

use super::{
    Doorman, Incoming, Network, Route, Rumour, behaviour,
    driver::{Command, Driver},
    names::{node_of, peer_of},
    stream::wakeful,
};
use crate::{
    base::{host::Stream, settings::mesh::MeshRules, tasks::Tasks},
    mesh::{
        Role,
        error::{MeshError, Result},
    },
};

/// For a dial, a lookup, and a dial of what that finds.
const CONNECTING: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Facts {
    pub(super) bound: Option<SocketAddr>,
    pub(super) addresses: Vec<Address>,
    pub(super) routes: HashMap<NodeId, Route>,
}

pub(in crate::mesh) struct Quic {
    commands: mpsc::Sender<Command>,
    control: libp2p_stream::Control,
    facts: watch::Receiver<Facts>,
}

impl Quic {
    pub(in crate::mesh) async fn start(
        identity: &Identity,
        role: Role,
        rules: &MeshRules,
        doorman: Arc<dyn Doorman>,
        tasks: &Tasks,
    ) -> Result<(Self, Incoming)> {
        let swarm = behaviour::swarm(identity, role, rules, &doorman);
        let mut control = swarm.behaviour().streams.new_control();
        let streams = control.accept(StreamProtocol::new(PROTOCOL)).expect("nothing else accepts this protocol");
        let (facts, commands, events) = (watch::channel(Facts::default()), mpsc::channel(256), mpsc::channel(1024));
        let watched = facts.1.clone();
        let streams = streams
            .filter_map(move |(peer, stream)| ready(node_of(peer).map(|node| (node, wakeful(stream, watched.clone())))))
            .boxed();
        let mut driver = Driver::new(swarm, role, rules, doorman, facts.0, events.0);
        if let Some(address) = role.listen {
            driver.listen(address).await.map_err(|cause| MeshError::Listen(address, cause))?;
        }
        // Behind a lock, so that it can go on with its sockets after a panic.
        let running = Arc::new(Mutex::new((driver, commands.1)));
        tokio::spawn(tasks.supervise("the mesh's network".into(), move || {
            let running = running.clone();
            async move {
                let (driver, commands) = &mut *running.lock().await;
                driver.run(commands).await
            }
        }));
        Ok((Self { commands: commands.0, control, facts: facts.1 }, Incoming { streams, events: events.1 }))
    }

    /// Once the driver has stopped, there is nothing left to do.
    fn send(&self, command: Command) -> BoxFuture<'_, ()> {
        self.commands.send(command).map(drop).boxed()
    }
}

impl Network for Quic {
    fn bound(&self) -> Option<SocketAddr> {
        self.facts.borrow().bound
    }

    fn addresses(&self) -> Vec<Address> {
        self.facts.borrow().addresses.clone()
    }

    fn route(&self, node: NodeId) -> Option<Route> {
        self.facts.borrow().routes.get(&node).copied()
    }

    fn open<'a>(&'a self, node: NodeId, addresses: &'a [Address]) -> BoxFuture<'a, Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let peer = peer_of(node).ok_or(MeshError::PeerMisbehaved("a key that is none"))?;
            let (answer, connected) = oneshot::channel();
            self.send(Command::Connect(peer, addresses.to_vec(), answer)).await;
            let Ok(Ok(())) = timeout(CONNECTING, connected).await else {
                return Err(MeshError::unreachable(addresses));
            };
            let stream = self.control.clone().open_stream(peer, StreamProtocol::new(PROTOCOL)).await;
            stream
                .map(|stream| wakeful(stream, self.facts.clone()))
                .map_err(|error| MeshError::Link(io::Error::other(error)))
        })
    }

    fn disconnect(&self, node: NodeId) -> BoxFuture<'_, ()> {
        self.send(Command::Disconnect(node))
    }

    fn follow(&self, federation: AdmitHash) -> BoxFuture<'_, ()> {
        self.send(Command::Follow(federation))
    }

    fn gossip(&self, bytes: Vec<u8>) -> BoxFuture<'_, ()> {
        self.send(Command::Gossip(bytes))
    }

    fn judge(&self, rumour: Rumour, is_passed_on: bool) -> BoxFuture<'_, ()> {
        self.send(Command::Judge(rumour, is_passed_on))
    }

    fn stop(&self) -> BoxFuture<'_, ()> {
        let (answer, stopped) = oneshot::channel();
        self.send(Command::Stop(answer)).then(|()| stopped.map(drop)).boxed()
    }
}
