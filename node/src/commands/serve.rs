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
    config::{Home, Listen, Listeners},
    control::{self, Server},
    imap::Imap,
    listener::{Protocol, Service},
    nntp::Nntp,
    node::{Bound, Node},
    terminal::{Output, counted, remark},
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
    let (service, listen, usual) = (Service::new(node.clone())?, &config.listen, Listeners::default());
    let (nntp, web, imap) = (Arc::new(Nntp), Arc::new(Web::new()), Arc::new(Imap::default()));
    // A second node on one machine should not have to name services that it may never use.
    let is_optional = |flag: Option<Listen>, set, usual| flag.is_none() && set == usual;
    let unless_taken = |is_optional, opened: Result<_>| match opened {
        Err(error) if is_optional => {
            remark(format_args!("Warning: {error}"));
            Ok(None)
        }
        opened => opened,
    };
    let mut bound = Bound {
        nntp: open(&service, &nntp, "nntp", args.nntp.unwrap_or(listen.nntp)).await?,
        nntps: open(&service, &nntp, "nntps", args.nntps.unwrap_or(listen.nntps)).await?,
        http: unless_taken(
            is_optional(args.http, listen.http, usual.http),
            open(&service, &web, "http", args.http.unwrap_or(listen.http)).await,
        )?,
        https: open(&service, &web, "https", args.https.unwrap_or(listen.https)).await?,
        imap: unless_taken(
            is_optional(args.imap, listen.imap, usual.imap),
            open(&service, &imap, "imap", args.imap.unwrap_or(listen.imap)).await,
        )?,
        imaps: open(&service, &imap, "imaps", args.imaps.unwrap_or(listen.imaps)).await?,
        mesh: None,
    };
    bound.http.or(bound.https).is_some().then(|| node.indexer.start(node.site.clone()));
    if !node.store().is_read_only() {
        bound.mesh = start_peering(node, args.mesh.unwrap_or(config.listen.mesh)).await?;
    }
    node.upkeep.start(node.mesh.get().cloned(), config.scrub);
    Ok(*node.bound.get_or_init(|| bound))
}

/// Gives where it listens. A `flag` that ends in `s` is for TLS.
async fn open(
    service: &Arc<Service>,
    protocol: &Arc<impl Protocol>,
    flag: &str,
    listen: Listen,
) -> Result<Option<SocketAddr>> {
    let Listen(Some(address)) = listen else { return Ok(None) };
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .map_err(|error| anyhow!("cannot listen on {address} ({error}): choose another address with --{flag}"))?;
    let bound = listener.local_addr()?;
    tokio::spawn(service.clone().serve(protocol.clone(), listener, flag.ends_with('s')));
    Ok(Some(bound))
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
