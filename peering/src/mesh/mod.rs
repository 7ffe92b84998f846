//! The federation's links. What goes over them is specified in `docs/mesh-protocol.md`.

mod error;
mod federation;
mod link;
mod network;
mod pull;
mod respond;
mod wire;

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{
    Scope,
    mesh::{Greeting, Hello, MAX_FRAME_BYTES, NodeId, Purpose, Response, Size, Ticket},
};
pub use error::MeshError;
use error::{OUT_OF_TURN, Result};
pub use federation::{Federation, Member, Offer};
use link::Link;
pub use link::LinkStatus;
use network::Network;
use parking_lot::Mutex;
pub use pull::{Progress, Report, Watcher};
use tokio::task::block_in_place;
use tokio_util::sync::CancellationToken;
use wire::Wire;

use crate::{Class, Site, now};

/// How long a member may leave a stream idle, as while its disk is busy.
const MEMBER_PATIENCE: Duration = Duration::from_secs(300);
/// A stream is lost if it was opened on a connection that had died, or came in together with another.
const OPEN_ATTEMPTS: usize = 4;
/// Exchanges in one `sync`, should a busy peer keep changing under them.
const MAX_PASSES: usize = 3;

/// How a node takes part.
#[derive(Debug, Clone, Default)]
pub struct Role {
    /// Where it listens. With none it only dials.
    pub listen: Option<SocketAddr>,
    /// Further addresses that reach it, as through a router.
    pub public_addresses: Vec<SocketAddr>,
    /// Whether it stays, and keeps level with its peers by itself.
    pub is_serving: bool,
}

/// A node on the mesh.
pub struct Mesh {
    site: Arc<Site>,
    federation: Arc<Federation>,
    role: Role,
    network: Network,
    links: Mutex<HashMap<NodeId, Arc<Link>>>,
    stopping: CancellationToken,
}

impl Mesh {
    /// Starts answering members and, if it is serving, pulling from them.
    pub async fn start(site: Arc<Site>, federation: Arc<Federation>, role: Role) -> Result<Arc<Self>> {
        let (gate, members) = (site.clone(), federation.clone());
        let ask_gate = move |node, address: IpAddr| {
            let is_member = block_in_place(|| members.has_met(node)).unwrap_or(false);
            gate.enter(
                address,
                if is_member {
                    Class::Gold
                } else if address.is_loopback() {
                    Class::Roll
                } else {
                    Class::Fold
                },
            )
        };
        let (network, incoming) = Network::start(federation.identity(), role.listen, Box::new(ask_gate)).await?;
        let (links, stopping) = Default::default();
        let mesh = Arc::new(Self { site, federation, role, network, links, stopping });
        mesh.spawn(mesh.clone().accept(incoming));
        for member in block_in_place(|| mesh.federation.members())? {
            mesh.link(member.chain.member());
        }
        Ok(mesh)
    }

    /// Ends every exchange. Each resumes from where it was, next time.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.network.stop().await;
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// The address bound.
    pub fn bound(&self) -> Option<SocketAddr> {
        Some(SocketAddr::new(self.role.listen?.ip(), self.network.addresses().first()?.port()))
    }

    /// Where others may reach it.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        [self.role.public_addresses.clone(), self.network.addresses()].concat()
    }

    /// How much a ticket would bring within `wanted`. The ticket stays good.
    pub async fn preview(&self, ticket: &Ticket, wanted: Scope) -> Result<Size> {
        block_in_place(|| self.federation.check_ticket(ticket))?;
        match self.greet(ticket.inviter.member(), &ticket.addresses, &Hello::Preview(ticket.secret, wanted)).await? {
            (_, Greeting::Preview(size)) => Ok(size),
            _ => Err(OUT_OF_TURN),
        }
    }

    /// Redeems a ticket, and syncs with its issuer.
    pub async fn join(self: &Arc<Self>, ticket: &Ticket, wanted: &Scope, watcher: Watcher<'_>) -> Result<Report> {
        let inviter = ticket.inviter.member();
        block_in_place(|| self.federation.check_ticket(ticket))?;
        let (_, Greeting::Admitted(chain)) =
            self.greet(inviter, &ticket.addresses, &Hello::Join(ticket.secret)).await?
        else {
            return Err(OUT_OF_TURN);
        };
        block_in_place(|| self.federation.enter(ticket, chain, wanted, now()))?;
        self.sync(inviter, watcher).await
    }

    /// Connects to a member, unless there is a connection.
    pub async fn reach(&self, node: NodeId) -> Result<()> {
        self.network.connect(node, &block_in_place(|| self.federation.addresses(node))?).await.map(drop)
    }

    /// Pulls from a member until level, and has it pull from this node.
    pub async fn sync(self: &Arc<Self>, node: NodeId, watcher: Watcher<'_>) -> Result<Report> {
        let mut report = Report::default();
        self.pull_until_level(node, &mut report, watcher).await?;
        match self.be_pulled(node, watcher).await {
            Ok(0) => {}
            // Its sums have changed. Seeing that now spares the next sync.
            Ok(sent) => {
                report.sent = sent;
                self.pull_until_level(node, &mut report, watcher).await?;
            }
            Err(error) => tracing::warn!("{} did not pull from this node: {error}", node.brief()),
        }
        Ok(report)
    }

    async fn pull_until_level(self: &Arc<Self>, node: NodeId, report: &mut Report, watcher: Watcher<'_>) -> Result<()> {
        let turn = self.take_turn(node).await;
        for _ in 0..MAX_PASSES {
            self.pull(&turn, report, watcher).await?;
            if report.level {
                break;
            }
        }
        Ok(())
    }

    async fn be_pulled(&self, node: NodeId, watcher: Watcher<'_>) -> Result<u64> {
        let (mut wire, _) = self.open(node, Purpose::PullFromMe).await?;
        loop {
            match wire.receive().await? {
                Response::Pulled { fetched, done: true } => return Ok(fetched),
                Response::Pulled { fetched, done: false } => watcher(Progress::Sent(fetched)),
                _ => return Err(OUT_OF_TURN),
            }
        }
    }

    /// Opens a stream to a member, and checks that it is one.
    async fn open(&self, node: NodeId, purpose: Purpose) -> Result<(Wire, Size)> {
        let (chain, addresses) =
            block_in_place(|| Result::Ok((self.federation.chain()?, self.federation.addresses(node)?)))?;
        let hello = Hello::Member { chain, addresses: self.addresses(), purpose };
        let (mut wire, Greeting::Welcome { chain, size }) = self.greet(node, &addresses, &hello).await? else {
            return Err(OUT_OF_TURN);
        };
        block_in_place(|| self.federation.meet(node, chain, Vec::new(), now()))?;
        (wire.max_frame_bytes, wire.patience, wire.bytes) = (MAX_FRAME_BYTES, MEMBER_PATIENCE, 0);
        Ok((wire, size))
    }

    async fn greet(&self, node: NodeId, addresses: &[SocketAddr], hello: &Hello) -> Result<(Wire, Greeting)> {
        let attempt = async || {
            let mut wire = self.network.open(node, addresses).await?;
            wire.send(hello).await?;
            match wire.receive().await? {
                Greeting::Refused(refusal) => Err(MeshError::Refused(refusal)),
                greeting => Ok((wire, greeting)),
            }
        };
        for _ in 1..OPEN_ATTEMPTS {
            match attempt().await {
                Err(MeshError::Link(_)) => tokio::time::sleep(Duration::from_millis(rand::random_range(5..50))).await,
                other => return other,
            }
        }
        attempt().await
    }
}
