use std::{
    net::{SocketAddr, UdpSocket},
    sync::Arc,
};

use anyhow::{Result, anyhow};
use compeer_peering::mesh::{Mesh, Role};
use compeer_protocol::Edition;
use serde_json::json;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{
    config::{Home, Listen},
    control::{self, Server},
    nntp,
    node::{Bound, Node},
    terminal::{Output, counted, remark},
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
    /// Reserved for a web reader
    #[arg(long, value_name = "ADDR", hide = true)]
    http: Option<Listen>,
    /// Reserved for IMAP
    #[arg(long, value_name = "ADDR", hide = true)]
    imap: Option<Listen>,
    /// What readers without a login see: cur, pur or raw [default: pur]
    #[arg(long, value_name = "E")]
    reader_edition: Option<Edition>,
}

pub(super) async fn run(home: &Home, args: Args, output: Output) -> Result<()> {
    let node = control::take_over(home).await?;
    super::policy::is_pending(&node).then(super::policy::warn_of_pending);
    let stop = stop_signal()?;
    let bound = start(&node, &args).await?;
    let control = Server::start(node.clone())?;
    let (name, held) = (node.site.settings().name.clone(), node.store().totals().articles(Edition::Raw));
    let text = format!("{name} is serving {} from {:?}\nListening: {bound}", counted(held, "article"), home.path());
    output.show_as(&json!({ "node": node.federation.identity().id(), "listen": bound }), text)?;
    stop.await;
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
    if [args.http, args.imap].iter().flatten().any(|listen| listen.0.is_some()) {
        remark("Warning: this version serves neither HTTP nor IMAP.");
    }
    let (mut bound, service) = (Bound::default(), nntp::Service::new(node.clone())?);
    for (flag, listen, bound) in [
        ("nntp", args.nntp.unwrap_or(config.listen.nntp), &mut bound.nntp),
        ("nntps", args.nntps.unwrap_or(config.listen.nntps), &mut bound.nntps),
    ] {
        if let Listen(Some(address)) = listen {
            let listener = TcpListener::bind(address).await;
            let listener = listener.map_err(|error| {
                anyhow!("cannot listen on {address} ({error}): choose another address with --{flag}")
            })?;
            *bound = Some(listener.local_addr()?);
            tokio::spawn(service.clone().serve(listener, flag == "nntps"));
        }
    }
    if !node.store().is_read_only() {
        bound.mesh = start_peering(node, args.mesh.unwrap_or(config.listen.mesh)).await?;
    }
    node.upkeep.start(node.mesh.get().cloned(), config.scrub);
    Ok(*node.bound.get_or_init(|| bound))
}

/// Gives where the mesh listens.
async fn start_peering(node: &Arc<Node>, Listen(listen): Listen) -> Result<Option<SocketAddr>> {
    let store = node.store();
    let last_port = store.note(LAST_MESH_PORT)?;
    let listen = listen.map(|address| with_last_port(address, last_port));
    let role = Role { listen, is_serving: true };
    let mesh = node.mesh.get_or_try_init(|| Mesh::start(node.federation.clone(), role)).await?;
    if let Some(address) = mesh.bound() {
        store.set_note(LAST_MESH_PORT, &address.port())?;
        store.set_note(LAST_MESH_ADDRESSES, &mesh.addresses())?;
        store.flush_notes()?;
    }
    node.start_outfeeds(true);
    tokio::spawn(super::pull::keep_subscriptions(node.clone()));
    Ok(mesh.bound())
}

/// Where any port will do, the one that members already know is best.
fn with_last_port(address: SocketAddr, last: Option<u16>) -> SocketAddr {
    let known = last.filter(|_| address.port() == 0).map(|port| SocketAddr::new(address.ip(), port));
    known.filter(|&known| UdpSocket::bind(known).is_ok()).unwrap_or(address)
}
