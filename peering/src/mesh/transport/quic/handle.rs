//! Implements [`Network`] by sending commands to the task that owns the swarm.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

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
    addresses::{node_of, peer_of},
    behaviour::build_swarm,
    driver::{Command, Driver},
    snapshot::NetworkSnapshot,
    waking_stream::wake_on_changes,
};
use crate::{
    base::{host::Stream, settings::mesh::MeshRules, tasks::Tasks},
    mesh::{
        error::{MeshError, Result},
        transport::network::{ConnectionPolicy, Incoming, Network, Role, Route, Rumour},
    },
};

/// This leaves time for a dial, a lookup, and a dial of the address that the lookup finds.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) struct QuicNetwork {
    commands: mpsc::Sender<Command>,
    control: libp2p_stream::Control,
    snapshot: watch::Receiver<NetworkSnapshot>,
}

impl QuicNetwork {
    pub(crate) async fn start(
        identity: &Identity,
        role: Role,
        rules: &MeshRules,
        policy: Arc<dyn ConnectionPolicy>,
        tasks: &Tasks,
    ) -> Result<(Self, Incoming)> {
        let swarm = build_swarm(identity, role, rules, &policy);
        let mut control = swarm.behaviour().streams.new_control();
        let streams = control.accept(StreamProtocol::new(PROTOCOL)).expect("nothing else accepts this protocol");
        let (snapshot_sender, snapshot) = watch::channel(NetworkSnapshot::default());
        let (commands, command_receiver) = mpsc::channel(256);
        let (event_sender, events) = mpsc::channel(1024);
        let watched = snapshot.clone();
        let streams = streams
            .filter_map(move |(peer, stream)| {
                ready(node_of(peer).map(|node| (node, wake_on_changes(stream, watched.clone()))))
            })
            .boxed();
        let mut driver = Driver::new(swarm, role, rules, policy, snapshot_sender, event_sender);
        if let Some(address) = role.listen {
            driver.listen(address).await.map_err(|cause| MeshError::Listen(address, cause))?;
        }
        // The driver is behind a lock so that it can go on with its sockets after a panic.
        let running = Arc::new(Mutex::new((driver, command_receiver)));
        tokio::spawn(tasks.supervise("the mesh's network".into(), move || {
            let running = running.clone();
            async move {
                let (driver, commands) = &mut *running.lock().await;
                driver.run(commands).await
            }
        }));
        Ok((Self { commands, control, snapshot }, Incoming { streams, events }))
    }

    /// A command is dropped without an error once the driver has stopped, since there is then nothing left to do.
    fn send(&self, command: Command) -> BoxFuture<'_, ()> {
        self.commands.send(command).map(drop).boxed()
    }
}

impl Network for QuicNetwork {
    fn bound(&self) -> Option<SocketAddr> {
        self.snapshot.borrow().bound
    }

    fn addresses(&self) -> Vec<Address> {
        self.snapshot.borrow().addresses.clone()
    }

    fn route(&self, node: NodeId) -> Option<Route> {
        self.snapshot.borrow().routes.get(&node).copied()
    }

    fn open<'a>(&'a self, node: NodeId, addresses: &'a [Address]) -> BoxFuture<'a, Result<Box<dyn Stream>>> {
        Box::pin(async move {
            let peer = peer_of(node).ok_or(MeshError::PeerMisbehaved("a key that is none"))?;
            let (answer, connected) = oneshot::channel();
            self.send(Command::Connect(peer, addresses.to_vec(), answer)).await;
            let Ok(Ok(())) = timeout(CONNECT_TIMEOUT, connected).await else {
                return Err(MeshError::unreachable(addresses));
            };
            let stream = self.control.clone().open_stream(peer, StreamProtocol::new(PROTOCOL)).await;
            stream
                .map(|stream| wake_on_changes(stream, self.snapshot.clone()))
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
        Box::pin(async move {
            self.send(Command::Stop(answer)).await;
            stopped.await.ok();
        })
    }
}
