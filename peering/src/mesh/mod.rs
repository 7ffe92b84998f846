//! The federation: its members, its notices, and the links that carry articles. `docs/mesh-protocol.md` specifies it.

pub(crate) mod board;
pub(crate) mod body;
pub(crate) mod branches;
pub(crate) mod convene;
pub(crate) mod coverage;
pub(crate) mod error;
pub(crate) mod federation;
pub(crate) mod gossip;
pub(crate) mod hosts;
pub(crate) mod invitations;
pub(crate) mod link;
pub(crate) mod links;
pub(crate) mod meter;
pub(crate) mod network;
pub(crate) mod notices;
pub(crate) mod pull;
pub(crate) mod respond;
pub(crate) mod retransfer;
pub(crate) mod roster;
pub(crate) mod rounds;
pub(crate) mod shares;
pub(crate) mod silence;
pub(crate) mod steward;
pub(crate) mod sync;
pub(crate) mod turns;
pub(crate) mod wire;

use std::{
    collections::BTreeMap,
    net::{IpAddr, SocketAddr},
    panic::AssertUnwindSafe,
    sync::{Arc, Once},
    time::Duration,
};

pub use crate::base::settings::mesh::{MemberRules, MeshRules};
use crate::{
    base::{
        host::{block_in_place, random, spawn},
        signal::Signal,
    },
    intake::{gate::Class, pass::Pass, site::Site},
};
pub use body::{Body, Profile};
use compeer_protocol::mesh::{Address, Chain, Greeting, Hello, MAX_FRAME_BYTES, NodeId, Purpose, Refusal, Size};
pub use convene::{Recruit, convene};
pub use coverage::{Coverage, CoverageCell};
pub use error::MeshError;
use error::{OUT_OF_TURN, Result};
pub use federation::Federation;
use futures::FutureExt;
pub use hosts::Host;
pub use invitations::Offer;
use link::Link;
pub use link::LinkStatus;
use links::Links;
pub use meter::Usage;
use network::{Doorman, quic::Quic};
pub use network::{Event, Incoming, Network, Route, Rumour};
use parking_lot::Mutex;
pub use pull::Report;
pub use roster::{Member, Roster};
use rounds::Rounds;
use shares::Shares;
use steward::Plans;
pub use sync::{Progress, Synced, Watcher};
use tokio::{
    sync::{Notify, Semaphore},
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use turns::Turns;
use wire::Wire;

/// How long a member may take over an answer, as while its disk is busy.
const MEMBER_PATIENCE: Duration = Duration::from_secs(60);
/// A stream is lost if it was opened on a connection that had died, or came in together with another.
const OPEN_ATTEMPTS: u32 = 6;
const MAX_GUESTS: usize = 16;

/// How a node takes part.
#[derive(Debug, Clone, Copy, Default)]
pub struct Role {
    /// Where it listens. With none it only dials.
    pub listen: Option<SocketAddr>,
    /// Whether it stays, and keeps level with the members by itself.
    pub is_serving: bool,
}

/// A node on the mesh.
pub struct Mesh {
    site: Arc<Site>,
    federation: Arc<Federation>,
    role: Role,
    network: Box<dyn Network>,
    started: Instant,
    links: Mutex<BTreeMap<NodeId, Arc<Link>>>,
    plans: Mutex<Plans>,
    replan: Notify,
    /// Signals that the links are to compare notices.
    trade_due: Signal,
    shares: Mutex<Shares>,
    share_returned: Signal,
    /// Of all that has been fetched, and sent to members.
    totals: Mutex<Report>,
    has_fetched: Signal,
    /// Why members did not finish fetching in the last sync.
    unsent: Mutex<Vec<String>>,
    charging: Mutex<()>,
    guests: Semaphore,
    guest_turns: Turns,
    jobs_started: Once,
    stopping: CancellationToken,
}

impl Doorman for Federation {
    fn is_member(&self, node: NodeId) -> bool {
        self.is_member(node)
    }

    fn enter(&self, node: NodeId, from: IpAddr) -> Pass {
        let stranger = if from.is_loopback() { Class::Roll } else { Class::Fold };
        self.site.enter(from, if self.is_member(node) { Class::Gold } else { stranger })
    }

    fn charge_relayed(&self, bytes: usize) -> Duration {
        self.line.relay(bytes, &self.site.settings().mesh)
    }
}

impl Mesh {
    /// Starts answering members and, if it is serving, pulling from them.
    pub async fn start(federation: Arc<Federation>, role: Role) -> Result<Arc<Self>> {
        let rules = federation.site.settings().mesh.clone();
        let tasks = federation.site.tasks();
        let (network, incoming) = Quic::start(federation.identity(), role, &rules, federation.clone(), tasks).await?;
        Ok(Self::start_on(federation, role, Box::new(network), incoming))
    }

    /// The same on any network.
    pub fn start_on(
        federation: Arc<Federation>,
        role: Role,
        network: Box<dyn Network>,
        incoming: Incoming,
    ) -> Arc<Self> {
        let (site, own) = (federation.site.clone(), federation.identity().id());
        let mesh = Arc::new(Self {
            site,
            federation,
            role,
            network,
            started: Instant::now(),
            links: Mutex::default(),
            plans: Mutex::new(Plans { links: Links::new(own), rounds: Rounds::new(own) }),
            replan: Notify::new(),
            trade_due: Signal::default(),
            shares: Mutex::default(),
            share_returned: Signal::default(),
            totals: Mutex::default(),
            has_fetched: Signal::default(),
            unsent: Mutex::default(),
            charging: Mutex::default(),
            guests: Semaphore::new(MAX_GUESTS),
            guest_turns: Turns::with_rests(),
            jobs_started: Once::new(),
            stopping: CancellationToken::new(),
        });
        // Behind locks, so that a task which is started again finds them.
        let streams = Arc::new(tokio::sync::Mutex::new(incoming.streams));
        let events = Arc::new(tokio::sync::Mutex::new(incoming.events));
        mesh.keep_running("answering members", move |mesh| {
            let streams = streams.clone();
            async move { mesh.accept(&mut *streams.lock().await).await }
        });
        mesh.keep_running("hearing the members' gossip", move |mesh| {
            let events = events.clone();
            async move { mesh.listen(&mut *events.lock().await).await }
        });
        if role.is_serving {
            mesh.keep_running("following the list of members", Self::follow_roster);
            mesh.keep_running("keeping links with members", Self::keep_plans);
            mesh.keep_running("spreading notices", Self::spread);
            mesh.keep_running("announcing news", Self::announce_news);
            mesh.keep_running("following hosts as a guest", Self::follow_hosts);
            mesh.keep_running("keeping the dates of tickets", Self::tend_tickets);
            mesh.start_jobs();
        }
        mesh
    }

    /// Ends every exchange. Each resumes from where it was, next time.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.network.stop().await;
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Spawns a standing task.
    fn keep_running<Task>(self: &Arc<Self>, name: &str, start: impl Fn(Arc<Self>) -> Task + Send + 'static)
    where
        Task: Future<Output = ()> + Send + 'static,
    {
        let mesh = self.clone();
        self.spawn(self.site.tasks().supervise(name.into(), move || start(mesh.clone())));
    }

    /// Spawns a standing task that ends when its handle is dropped.
    fn keep_running_while_held<Task>(
        self: &Arc<Self>,
        name: String,
        start: impl Fn(Arc<Self>) -> Task + Send + 'static,
    ) -> AbortOnDropHandle<()>
    where
        Task: Future<Output = ()> + Send + 'static,
    {
        let mesh = self.clone();
        AbortOnDropHandle::new(spawn(self.site.tasks().supervise(name, move || start(mesh.clone()))))
    }

    /// Does work that cannot be started again, and reports it if it panics.
    async fn report_panic(&self, name: &str, work: impl Future<Output = ()>) {
        if AssertUnwindSafe(work).catch_unwind().await.is_err() {
            self.site.tasks().note_failure(name, "it panicked, and the log says why");
        }
    }

    /// The time, as the state machines take it.
    fn clock(&self) -> Duration {
        self.started.elapsed()
    }

    /// What its pulls have brought, the bytes that they have cost, and the articles sent to members, since it started.
    pub fn totals(&self) -> Report {
        *self.totals.lock()
    }

    /// The address bound.
    pub fn bound(&self) -> Option<SocketAddr> {
        self.network.bound()
    }

    /// Where others may reach it.
    pub fn addresses(&self) -> Vec<Address> {
        self.network.addresses()
    }

    /// Opens a stream to a member, and checks that it is one.
    async fn open(&self, node: NodeId, purpose: Purpose) -> Result<(Wire, Size)> {
        let hello = Hello::Member(self.federation.chain(), purpose);
        let (wire, chain, size) = self.open_by(node, &self.federation.addresses(node), &hello).await?;
        match block_in_place(|| self.federation.meet(node, &chain)) {
            Err(MeshError::Refused(_)) => Err(MeshError::PeerMisbehaved("no proof that it is still a member")),
            met => met.map(|_| (wire, size)),
        }
    }

    async fn open_by(&self, node: NodeId, addresses: &[Address], hello: &Hello) -> Result<(Wire, Chain, Size)> {
        let (mut wire, Greeting::Welcome { chain, size }) = self.greet(node, addresses, hello).await? else {
            return Err(OUT_OF_TURN);
        };
        (wire.max_frame_bytes, wire.patience, wire.bytes) = (MAX_FRAME_BYTES, MEMBER_PATIENCE, 0);
        Ok((wire, chain, size))
    }

    async fn greet(&self, node: NodeId, addresses: &[Address], hello: &Hello) -> Result<(Wire, Greeting)> {
        let attempt = async || {
            let mut wire = Wire::new(self.network.open(node, addresses).await?);
            wire.heard = Some(self.link(node).heard.clone());
            wire.send(hello).await?;
            match wire.receive().await? {
                Greeting::Refused(refusal) => Err(MeshError::Refused(refusal)),
                greeting => Ok((wire, greeting)),
            }
        };
        for tries in 1..OPEN_ATTEMPTS {
            match attempt().await {
                Err(MeshError::Link(_)) => {}
                Err(MeshError::Refused(Refusal::Reconnect)) => self.network.disconnect(node).await,
                other => return other,
            }
            sleep(Duration::from_millis(1 + random::<u64>() % 9) * tries * tries).await;
        }
        attempt().await
    }
}
