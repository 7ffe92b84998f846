//! What NNTP, IMAP and HTTP share: the gate, TLS, logins, room for replies, and what a client may do.

pub(crate) mod access;
pub(crate) mod certificate;
pub(crate) mod link;
pub(crate) mod login;
pub(crate) mod pool;
pub(crate) mod replies;

use std::{
    io::{self, Write},
    net::IpAddr,
    sync::Arc,
    time::Duration,
};

use super::node::Node;
use anyhow::Result;
use certificate::Certificate;
use compeer_peering::{Class, GateRules, Pass};
use futures::TryFutureExt;
use link::Link;
use login::Login;
use replies::Replies;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::{JoinSet, block_in_place},
    time::{Instant, sleep, sleep_until},
};

/// Each takes a core and 19 MiB.
const PASSWORD_CHECKS_AT_ONCE: usize = 2;
const TARPIT: Duration = Duration::from_secs(30);
const AFTER_WRONG_PASSWORD: Duration = Duration::from_secs(1);
/// On one connection.
pub(crate) const MAX_LOGIN_FAILURES: u8 = 3;

/// A server's side of a conversation.
pub(crate) trait Protocol: Send + Sync + 'static {
    /// For the operator.
    const NAME: &str;
    /// Tells a client that there is no room.
    const BUSY: &str;

    fn converse(self: Arc<Self>, caller: Caller, link: Link) -> impl Future<Output = io::Result<()>> + Send;
}

/// What all connections share.
pub(crate) struct Service {
    node: Arc<Node>,
    certificate: Certificate,
    password_checks: Semaphore,
    replies: Arc<Replies>,
}

/// A client that the gate has let in.
pub(crate) struct Caller {
    service: Arc<Service>,
    pass: Pass,
    pub(crate) address: IpAddr,
    /// Whether it came with TLS from the start.
    pub(crate) is_tls: bool,
}

impl Service {
    pub(crate) fn new(node: Arc<Node>) -> Result<Arc<Self>> {
        let certificate = Certificate::open(&node)?;
        let password_checks = Semaphore::new(PASSWORD_CHECKS_AT_ONCE);
        Ok(Arc::new(Self { certificate, node, password_checks, replies: Replies::new() }))
    }

    /// With `is_tls`, each connection starts with the handshake.
    pub(crate) async fn serve<P: Protocol>(self: Arc<Self>, protocol: Arc<P>, listener: TcpListener, is_tls: bool) {
        let name = format!("the listener for {}", P::NAME);
        self.node.site.tasks().supervise(name, || self.accept_all(&protocol, &listener, is_tls)).await;
    }

    async fn accept_all<P: Protocol>(self: &Arc<Self>, protocol: &Arc<P>, listener: &TcpListener, is_tls: bool) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok((socket, from)) => {
                        let address = from.ip().to_canonical();
                        let pass = self.node.site.enter(address, access::standing(&self.node, address));
                        let caller = Caller { service: self.clone(), pass, address, is_tls };
                        let answer = caller.answer(protocol.clone(), socket);
                        connections.spawn(answer.unwrap_or_else(move |error| tracing::debug!("{address}: {error}")));
                    }
                    Err(error) => {
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(Duration::from_millis(200)).await;
                    }
                },
                Some(ended) = connections.join_next() => {
                    if let Err(error) = ended && error.is_panic() {
                        self.node.site.tasks().note_failure(&format!("a connection by {}", P::NAME), &error.to_string());
                    }
                }
            }
        }
    }
}

impl Caller {
    async fn answer<P: Protocol>(self, protocol: Arc<P>, socket: TcpStream) -> io::Result<()> {
        match self.pass.class() {
            Class::Cold => {}
            Class::Hold => sleep(TARPIT).await,
            // A handshake is more than a busy node should spend on saying no.
            Class::Shed if self.is_tls => {}
            Class::Shed => socket.into_std()?.write_all(P::BUSY.as_bytes())?,
            Class::Gold | Class::Roll | Class::Fold => {
                let mut link = Link::new(socket, self.service.replies.clone())?;
                if self.is_tls {
                    link = self.secure(link).await?;
                }
                protocol.converse(self, link).await?;
            }
        }
        Ok(())
    }

    pub(crate) fn node(&self) -> &Arc<Node> {
        &self.service.node
    }

    pub(crate) fn replies(&self) -> &Replies {
        &self.service.replies
    }

    pub(crate) async fn secure(&self, link: Link) -> io::Result<Link> {
        link.secure(block_in_place(|| self.service.certificate.acceptor())).await
    }

    async fn wait_for_login_turn(&self) {
        loop {
            let latest_reserved = Instant::now() + GateRules::LONGEST_LOGIN_QUEUE;
            let turn = Instant::from(self.pass.login_turn());
            sleep_until(turn).await;
            if turn <= latest_reserved {
                return;
            }
        }
    }

    /// If the password is right, gives the name and the account's hash, for [`Access::of`].
    pub(crate) async fn check(&self, Login { name, password }: Login) -> Option<(String, String)> {
        self.wait_for_login_turn().await;
        let permit = self.service.password_checks.acquire().await;
        let hash =
            block_in_place(|| self.node().accounts().check(&name, &password).map(|account| account.hash.clone()));
        drop(permit);
        self.pass.note_login(hash.is_some());
        if hash.is_none() {
            sleep(AFTER_WRONG_PASSWORD).await;
        }
        hash.map(|hash| (name, hash))
    }
}
