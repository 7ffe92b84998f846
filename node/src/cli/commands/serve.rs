use std::{
    collections::BTreeMap,
    net::{SocketAddr, UdpSocket},
    pin::pin,
    sync::Arc,
};

use anyhow::{Result, anyhow};
use compeer_peering::mesh::{Mesh, Role};
use compeer_protocol::Edition;
use sd_notify::NotifyState;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    task::block_in_place,
};

use crate::{
    cli::terminal::{Output, remark},
    control::{self, socket::Server},
    imap::Imap,
    nntp::connection::Nntp,
    service::{
        config::{
            home::Home,
            listen::{Listen, Listeners},
        },
        listener::{Protocol, Service},
        node::{Bound, Node},
        subscribers, systemd,
        text::counted,
    },
    web::Web,
};

/// Notes in the ledger.
const LAST_MESH_PORT: &str = "mesh port";
pub(super) const LAST_MESH_ADDRESSES: &str = "mesh addresses";

#[derive(Default, clap::Args)]
pub(crate) struct Args {
    /// For newsreaders and news servers: IP:PORT or off [default: 127.0.0.1:1119]
    #[arg(long, value_name = "ADDR")]
    pub(super) nntp: Option<Listen>,
    /// The same, with TLS from the start: IP:PORT or off [default: off]
    #[arg(long, value_name = "ADDR")]
    nntps: Option<Listen>,
    /// For other nodes, over UDP: IP:PORT or off [default: 127.0.0.1:4119]
    #[arg(long, value_name = "ADDR")]
    pub(super) mesh: Option<Listen>,
    /// For the web reader: IP:PORT or off [default: 127.0.0.1:8119]
    #[arg(long, value_name = "ADDR")]
    pub(super) http: Option<Listen>,
    /// The same, with TLS: IP:PORT or off [default: off]
    #[arg(long, value_name = "ADDR")]
    https: Option<Listen>,
    /// For mail programs: IP:PORT or off [default: 127.0.0.1:1143]
    #[arg(long, value_name = "ADDR")]
    pub(super) imap: Option<Listen>,
    /// The same, with TLS from the start: IP:PORT or off [default: off]
    #[arg(long, value_name = "ADDR")]
    imaps: Option<Listen>,
    /// What readers without a login see: cur, pur or raw [default: pur]
    #[arg(long, value_name = "E")]
    reader_edition: Option<Edition>,
}

pub(super) async fn run(home: &Home, args: Args, output: Output) -> Result<()> {
    let is_new = !super::has_node(home);
    let node = control::take_over(home).await?;
    if super::policy::is_pending(&node) {
        super::policy::warn_of_pending();
    }
    let (mut stop, mut hangups) = (pin!(stop_signal()?), signal(SignalKind::hangup())?);
    let bound = start(&node, &args).await?;
    let control = Server::start(node.clone())?;
    let (name, held) = (node.site.settings().name.clone(), node.store().totals().articles(Edition::Raw));
    let text = format!("{name} is serving {} from {:?}\nListening: {bound}", counted(held, "article"), home.path());
    output.show_as(&json!({ "node": node.federation.identity().id(), "listen": bound }), text)?;
    if is_new {
        remark(super::new_node_notice(home));
    }
    systemd::tell(NotifyState::Ready);
    while tokio::select! { () = &mut stop => false, _ = hangups.recv() => true } {
        match block_in_place(|| node.reload()) {
            Ok(waiting) => tracing::info!("{}", super::reload::describe(&waiting)),
            Err(error) => tracing::error!("the old settings stay in force: {error:#}"),
        }
    }
    systemd::tell(NotifyState::Stopping);
    drop(control);
    node.stop().await;
    Ok(())
}

/// Listens for signals from now on.
pub(super) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
    })
}

/// Starts the listeners, which run until the runtime ends.
pub(super) async fn start(node: &Arc<Node>, args: &Args) -> Result<Bound> {
    let config = node.config();
    if let Some(edition) = args.reader_edition {
        node.reader_edition.get_or_init(|| edition);
    }
    node.site.traffic().start();
    if !node.store().is_read_only() {
        subscribers::start(node.clone())?;
    }
    let mut ports = Ports { service: Service::new(node.clone())?, given: systemd::sockets()? };
    let listen = &config.listen;
    let (nntp, web, imap) = (Arc::new(Nntp), Arc::new(Web::new()), Arc::new(Imap::default()));
    let mut bound = Bound {
        nntp: ports.open(&nntp, "nntp", args.nntp, listen.nntp)?,
        nntps: ports.open(&nntp, "nntps", args.nntps, listen.nntps)?,
        http: ports.open(&web, "http", args.http, listen.http)?,
        https: ports.open(&web, "https", args.https, listen.https)?,
        imap: ports.open(&imap, "imap", args.imap, listen.imap)?,
        imaps: ports.open(&imap, "imaps", args.imaps, listen.imaps)?,
        mesh: None,
    };
    if bound.http.or(bound.https).is_some() {
        node.upkeep.start_indexing();
    }
    if !node.store().is_read_only() {
        bound.mesh = start_peering(node, args.mesh.unwrap_or(config.listen.mesh)).await?;
    }
    node.upkeep.start(node.mesh.get().cloned(), config.scrub);
    Ok(*node.bound.get_or_init(|| bound))
}

struct Ports {
    service: Arc<Service>,
    /// These take the place of addresses.
    given: BTreeMap<&'static str, Vec<std::net::TcpListener>>,
}

impl Ports {
    /// Gives where it listens. A `name` that ends in `s` is for TLS.
    fn open(
        &mut self,
        protocol: &Arc<impl Protocol>,
        name: &str,
        flag: Option<Listen>,
        set: Listen,
    ) -> Result<Option<SocketAddr>> {
        let mut listeners = Vec::new();
        for socket in self.given.remove(name).unwrap_or_default() {
            listeners.push(socket.set_nonblocking(true).and_then(|()| TcpListener::from_std(socket))?);
        }
        if let Some(address) = flag.unwrap_or(set).0.filter(|_| listeners.is_empty()) {
            // A second node on one machine should not have to name services that it may never use.
            let is_optional = flag.is_none() && [Listeners::default().http, Listeners::default().imap].contains(&set);
            match bind(address)
                .map_err(|error| anyhow!("cannot listen on {address} ({error}): choose another address with --{name}"))
            {
                Err(error) if is_optional => remark(format_args!("Warning: {error}")),
                listener => listeners.push(listener?),
            }
        }
        let bound = listeners.first().map(TcpListener::local_addr).transpose()?;
        for listener in listeners {
            tokio::spawn(self.service.clone().serve(protocol.clone(), listener, name.ends_with('s')));
        }
        Ok(bound)
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    const BACKLOG: u32 = 1024;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true).and_then(|()| socket.bind(address)).and_then(|()| socket.listen(BACKLOG))
}

/// Gives where the mesh listens.
async fn start_peering(node: &Arc<Node>, Listen(listen): Listen) -> Result<Option<SocketAddr>> {
    let store = node.store();
    let last_port = store.note(LAST_MESH_PORT)?;
    let preferred = listen.map(|address| with_last_port(address, last_port));
    let start = |listen| Mesh::start(node.federation.clone(), Role { listen, is_serving: true });
    let mesh = match node.mesh.get_or_try_init(|| start(preferred)).await {
        // Another program may have taken the port since it was found free.
        Err(_) if preferred != listen => node.mesh.get_or_try_init(|| start(listen)).await?,
        started => started?,
    };
    if let Some(address) = mesh.bound() {
        store.set_note(LAST_MESH_PORT, &address.port())?;
        store.set_note(LAST_MESH_ADDRESSES, &mesh.addresses())?;
        store.flush_notes()?;
    }
    node.start_outfeeds(true);
    tokio::spawn(crate::service::subscriptions::keep_subscriptions(node.clone()));
    Ok(mesh.bound())
}

/// Where any port will do, the one that members already know is best.
fn with_last_port(address: SocketAddr, last: Option<u16>) -> SocketAddr {
    let known = last.filter(|_| address.port() == 0).map(|port| SocketAddr::new(address.ip(), port));
    known.filter(|&known| UdpSocket::bind(known).is_ok()).unwrap_or(address)
}
