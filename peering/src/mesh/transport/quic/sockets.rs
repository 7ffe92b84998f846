//! Runs QUIC on separate sockets for loopback and for other machines, since a loopback socket reaches nothing else.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    pin::Pin,
    task::{Context, Poll, Waker},
};

use libp2p::{
    Multiaddr, Transport, TransportError,
    core::transport::{DialOpts, ListenerId, TransportEvent},
    identity::Keypair,
    quic::{self, tokio::Transport as Quic},
};

use super::{
    addresses::{address_of, multiaddr},
    receive_buffers,
};

/// A live connection is never idle this long, since QUIC pings every 5 s. That also keeps a router's mapping alive.
const IDLE_TIMEOUT_MS: u32 = 15_000;

pub(super) struct Sockets {
    local: Quic,
    outward: Quic,
    /// Whether a dial to another machine opens a socket that also takes calls, as hole punching needs.
    takes_calls: bool,
    listening: Vec<IpAddr>,
    /// These loopback listeners were opened only to dial from, so their addresses are not announced.
    hidden: Vec<ListenerId>,
    waker: Option<Waker>,
}

impl Sockets {
    pub(super) fn new(key: &Keypair, takes_calls: bool) -> Self {
        let mut config = quic::Config::new(key);
        config.max_idle_timeout = IDLE_TIMEOUT_MS;
        let local = Quic::new(config.clone());
        let outward = Quic::new(config);
        Self { local, outward, takes_calls, listening: Vec::new(), hidden: Vec::new(), waker: None }
    }

    fn quic(&mut self, is_local: bool) -> &mut Quic {
        if is_local { &mut self.local } else { &mut self.outward }
    }
}

fn ip_of(address: &Multiaddr) -> Result<IpAddr, TransportError<quic::Error>> {
    let direct = address_of(address).filter(|address| address.relay.is_none());
    direct.map(|address| address.socket.ip()).ok_or_else(|| TransportError::MultiaddrNotSupported(address.clone()))
}

impl Transport for Sockets {
    type Output = <Quic as Transport>::Output;
    type Error = quic::Error;
    type ListenerUpgrade = <Quic as Transport>::ListenerUpgrade;
    type Dial = <Quic as Transport>::Dial;

    fn listen_on(&mut self, id: ListenerId, address: Multiaddr) -> Result<(), TransportError<Self::Error>> {
        let ip = ip_of(&address)?;
        self.quic(ip.is_loopback()).listen_on(id, address)?;
        self.listening.push(ip);
        receive_buffers::enlarge();
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
        Ok(())
    }

    fn remove_listener(&mut self, id: ListenerId) -> bool {
        self.local.remove_listener(id) || self.outward.remove_listener(id)
    }

    fn dial(&mut self, address: Multiaddr, options: DialOpts) -> Result<Self::Dial, TransportError<Self::Error>> {
        let to = ip_of(&address)?;
        let is_local = to.is_loopback();
        let has_socket =
            self.listening.iter().any(|own| own.is_ipv4() == to.is_ipv4() && own.is_loopback() == is_local);
        // Without a listener to dial from, libp2p would bind every interface.
        if !has_socket && (is_local || self.takes_calls) {
            let own: IpAddr = match (to, is_local) {
                (IpAddr::V4(_), true) => Ipv4Addr::LOCALHOST.into(),
                (IpAddr::V6(_), true) => Ipv6Addr::LOCALHOST.into(),
                (IpAddr::V4(_), false) => Ipv4Addr::UNSPECIFIED.into(),
                (IpAddr::V6(_), false) => Ipv6Addr::UNSPECIFIED.into(),
            };
            let id = ListenerId::next();
            self.listen_on(id, multiaddr(SocketAddr::new(own, 0)))?;
            if is_local {
                self.hidden.push(id);
            }
        }
        let dial = self.quic(is_local).dial(address, options)?;
        if !has_socket {
            receive_buffers::enlarge();
        }
        Ok(dial)
    }

    fn poll(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<TransportEvent<Self::ListenerUpgrade, Self::Error>> {
        for is_local in [true, false] {
            while let Poll::Ready(event) = Pin::new(self.quic(is_local)).poll(context) {
                let is_hidden = match &event {
                    TransportEvent::NewAddress { listener_id, .. } => self.hidden.contains(listener_id),
                    _ => false,
                };
                if !is_hidden {
                    return Poll::Ready(event);
                }
            }
        }
        self.waker = Some(context.waker().clone());
        Poll::Pending
    }
}
