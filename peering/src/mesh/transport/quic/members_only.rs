//! Wraps libp2p protocols so that they never see a connection to a node that is not a member.

use std::{
    collections::HashMap,
    sync::Arc,
    task::{Context, Poll, ready},
};

use either::Either;
use libp2p::{
    Multiaddr, PeerId,
    core::{Endpoint, transport::PortUse},
    swarm::{
        ConnectionClosed, ConnectionDenied, ConnectionId, DialError, DialFailure, FromSwarm, NetworkBehaviour,
        THandler, THandlerInEvent, THandlerOutEvent, ToSwarm, behaviour::ConnectionEstablished, dummy,
    },
};

use super::addresses::node_of;
use crate::mesh::transport::network::ConnectionPolicy;

/// The inner behaviour is given only connections to nodes that were members when those were made.
pub(super) struct MembersOnly<B> {
    pub(super) inner: B,
    policy: Arc<dyn ConnectionPolicy>,
    connections: HashMap<ConnectionId, PeerId>,
}

impl<B: NetworkBehaviour> MembersOnly<B> {
    pub(super) fn new(inner: B, policy: Arc<dyn ConnectionPolicy>) -> Self {
        Self { inner, policy, connections: HashMap::new() }
    }

    pub(super) fn has(&self, connection: ConnectionId) -> bool {
        self.connections.contains_key(&connection)
    }

    fn is_member(&self, peer: PeerId) -> bool {
        node_of(peer).is_some_and(|node| self.policy.is_member(node))
    }

    fn count(&self, peer: PeerId) -> usize {
        self.connections.values().filter(|&&other| other == peer).count()
    }

    /// Gives a new connection to the inner behaviour if it is to a member, and otherwise a handler that does nothing.
    fn handler(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        inner: impl FnOnce(&mut B) -> Result<THandler<B>, ConnectionDenied>,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        if !self.is_member(peer) {
            return Ok(Either::Right(dummy::ConnectionHandler));
        }
        let handler = inner(&mut self.inner)?;
        self.connections.insert(connection, peer);
        Ok(Either::Left(handler))
    }
}

impl<B: NetworkBehaviour> NetworkBehaviour for MembersOnly<B> {
    type ConnectionHandler = Either<THandler<B>, dummy::ConnectionHandler>;
    type ToSwarm = B::ToSwarm;

    fn handle_established_inbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.handler(connection, peer, |inner| {
            inner.handle_established_inbound_connection(connection, peer, local, remote)
        })
    }

    fn handle_pending_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: Option<PeerId>,
        addresses: &[Multiaddr],
        role: Endpoint,
    ) -> Result<Vec<Multiaddr>, ConnectionDenied> {
        self.inner.handle_pending_outbound_connection(connection, peer, addresses, role)
    }

    fn handle_established_outbound_connection(
        &mut self,
        connection: ConnectionId,
        peer: PeerId,
        address: &Multiaddr,
        role: Endpoint,
        port: PortUse,
    ) -> Result<THandler<Self>, ConnectionDenied> {
        self.handler(connection, peer, |inner| {
            inner.handle_established_outbound_connection(connection, peer, address, role, port)
        })
    }

    /// Passes on only the events of members' connections, with counts that leave the other connections out.
    fn on_swarm_event(&mut self, event: FromSwarm<'_>) {
        let event = match event {
            FromSwarm::ConnectionEstablished(made) if self.has(made.connection_id) => {
                FromSwarm::ConnectionEstablished(ConnectionEstablished {
                    other_established: self.count(made.peer_id) - 1,
                    ..made
                })
            }
            FromSwarm::ConnectionClosed(closed) if self.has(closed.connection_id) => {
                self.connections.remove(&closed.connection_id);
                FromSwarm::ConnectionClosed(ConnectionClosed {
                    remaining_established: self.count(closed.peer_id),
                    ..closed
                })
            }
            FromSwarm::AddressChange(change) if self.has(change.connection_id) => event,
            FromSwarm::ConnectionEstablished(_) | FromSwarm::ConnectionClosed(_) | FromSwarm::AddressChange(_) => {
                return;
            }
            _ => event,
        };
        self.inner.on_swarm_event(event);
    }

    fn on_connection_handler_event(&mut self, peer: PeerId, connection: ConnectionId, event: THandlerOutEvent<Self>) {
        let Either::Left(event) = event;
        self.inner.on_connection_handler_event(peer, connection, event);
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<ToSwarm<Self::ToSwarm, THandlerInEvent<Self>>> {
        loop {
            match ready!(self.inner.poll(context)) {
                // A lookup may be told of any key, so a dial to a node that is not a member is made to fail.
                ToSwarm::Dial { opts } if !opts.get_peer_id().is_some_and(|peer| self.is_member(peer)) => {
                    let (peer_id, connection_id) = (opts.get_peer_id(), opts.connection_id());
                    let failure = DialFailure { peer_id, error: &DialError::NoAddresses, connection_id };
                    self.inner.on_swarm_event(FromSwarm::DialFailure(failure));
                }
                action => return Poll::Ready(action.map_in(Either::Left)),
            }
        }
    }
}
