//! Accepts connections for NNTP, IMAP, POP3 and HTTP, and gives them what they share: the gate, TLS, logins, access rights
//! and memory for replies.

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
use link::Link;
use login::{Login, VerifiedLogin};
use replies::Replies;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::{JoinSet, block_in_place},
    time::{Instant, sleep, sleep_until},
};

/// Each check of a password takes a core and 19 MiB.
const PASSWORD_CHECKS_AT_ONCE: usize = 2;
/// A client that the gate holds is kept waiting this long, and then dropped.
const TARPIT_DELAY: Duration = Duration::from_secs(30);
const WRONG_PASSWORD_DELAY: Duration = Duration::from_secs(1);

/// The server for one protocol, to which a listener hands its connections.
pub(crate) trait Protocol: Send + Sync + 'static {
    /// The protocol's name, as it appears in messages to the operator.
    const NAME: &str;
    /// The response that tells a client that the node has too many connections.
    const BUSY: &str;

    /// Serves one connection until it ends.
    fn converse(self: Arc<Self>, caller: Caller, link: Link) -> impl Future<Output = io::Result<()>> + Send;
}

/// The state that the connections of all protocols share.
pub(crate) struct Service {
    node: Arc<Node>,
    certificate: Certificate,
    password_checks: Semaphore,
    replies: Arc<Replies>,
}

/// A client that has connected, with its pass from the gate.
pub(crate) struct Caller {
    service: Arc<Service>,
    pass: Pass,
    pub(crate) address: IpAddr,
    /// Whether the client connected to a port that uses TLS from the start.
    pub(crate) is_tls: bool,
}

impl Service {
    pub(crate) fn new(node: Arc<Node>) -> Result<Arc<Self>> {
        let certificate = Certificate::open(&node)?;
        let password_checks = Semaphore::new(PASSWORD_CHECKS_AT_ONCE);
        Ok(Arc::new(Self { certificate, node, password_checks, replies: Replies::new() }))
    }

    /// Accepts connections for as long as the node runs. With `is_tls`, each one starts with a TLS handshake.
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
                        let pass = self.node.site.enter(address, access::gate_class(&self.node, address));
                        let caller = Caller { service: self.clone(), pass, address, is_tls };
                        connections.spawn(caller.serve(protocol.clone(), socket));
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
    async fn serve<P: Protocol>(self, protocol: Arc<P>, socket: TcpStream) {
        let address = self.address;
        if let Err(error) = self.admit_or_turn_away(protocol, socket).await {
            tracing::debug!("{address}: {error}");
        }
    }

    async fn admit_or_turn_away<P: Protocol>(self, protocol: Arc<P>, socket: TcpStream) -> io::Result<()> {
        match self.pass.class() {
            // The gate drops this client without a word.
            Class::Cold => {}
            Class::Hold => sleep(TARPIT_DELAY).await,
            // A busy node does not spend a TLS handshake on telling a client that it is busy.
            Class::Shed if self.is_tls => {}
            Class::Shed => socket.into_std()?.write_all(P::BUSY.as_bytes())?,
            Class::Gold | Class::Roll | Class::Fold => {
                let mut link = Link::new(socket, self.service.replies.clone())?;
                if self.is_tls {
                    link = self.start_tls(link).await?;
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

    pub(crate) async fn start_tls(&self, link: Link) -> io::Result<Link> {
        link.start_tls(block_in_place(|| self.service.certificate.acceptor())).await
    }

    /// Waits until the gate lets this address try a password.
    ///
    /// The gate reserves turns only a limited time ahead. A later turn is not reserved, and must be asked for again.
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

    /// Checks a password, slowly enough to hinder guessing. Returns `None` if the name or the password is wrong.
    pub(crate) async fn verify(&self, Login { name, password }: Login) -> Option<VerifiedLogin> {
        self.wait_for_login_turn().await;
        let permit = self.service.password_checks.acquire().await;
        let matched_hash =
            block_in_place(|| self.node().accounts().check(&name, &password).map(|account| account.hash.clone()));
        drop(permit);
        self.pass.note_login(matched_hash.is_some());
        let Some(password_hash) = matched_hash else {
            sleep(WRONG_PASSWORD_DELAY).await;
            return None;
        };
        Some(VerifiedLogin { name, password_hash })
    }
}
