//! Turns an open node into a serving one: it binds the ports, and starts the servers and the background tasks.

use std::{collections::BTreeMap, io, net::SocketAddr, sync::Arc};

use anyhow::{Result, bail};
use tokio::net::{TcpListener, TcpSocket};

use crate::{
    cli::{commands::serve::ServeArgs, terminal::remark},
    imap::Imap,
    nntp::connection::Nntp,
    pop3::Pop3,
    service::{
        config::listen::{Listen, Listeners},
        followed_groups::keep_followed_groups,
        listener::{Protocol, Service},
        mesh_address::start_mesh,
        node::{Bound, Node},
        subscribers, subscriptions, systemd,
    },
    web::Web,
};

const LISTEN_BACKLOG: u32 = 1024;

/// Starts everything that a serving node runs, and gives the addresses that it has bound.
///
/// The listeners run until the runtime ends.
pub(super) async fn start(node: &Arc<Node>, args: &ServeArgs) -> Result<Bound> {
    let config = node.config();
    if let Some(edition) = args.reader_edition {
        node.reader_edition.get_or_init(|| edition);
    }
    // This reads the certificate. It comes before any task, since a task that is cut off by a failed start can panic.
    let service = Service::new(node.clone())?;
    node.site.traffic().start();
    if !node.store().is_read_only() {
        subscribers::start(node.clone())?;
    }
    // The mesh comes first, so that the very first reader can read through.
    let Listen(mesh_address) = args.mesh.unwrap_or(config.listen.mesh);
    let mesh = if node.store().is_read_only() { None } else { start_mesh(node, mesh_address).await? };
    let servers = start_servers(service, args, &config.listen);
    if servers.is_err()
        && let Some(mesh) = node.mesh.get()
    {
        mesh.stop().await;
    }
    let bound = Bound { mesh, ..servers? };
    if bound.http.is_some() || bound.https.is_some() || node.federation.pledge().is_some() {
        node.upkeep.start_indexing();
    }
    if !node.store().is_read_only() {
        node.start_outfeeds(true);
        tokio::spawn(subscriptions::keep_subscriptions(node.clone()));
        let fetcher = node.clone();
        let fetch = move || keep_followed_groups(fetcher.clone());
        tokio::spawn(node.site.tasks().supervise("the fetching of followed groups".into(), fetch));
    }
    node.upkeep.start(node.mesh.get().cloned(), config.scrub);
    Ok(*node.bound.get_or_init(|| bound))
}

fn start_servers(service: Arc<Service>, args: &ServeArgs, settings: &Listeners) -> Result<Bound> {
    let mut ports = Ports { service, from_systemd: systemd::sockets()? };
    let nntp = Arc::new(Nntp);
    let web = Arc::new(Web::new());
    let imap = Arc::new(Imap);
    let pop3 = Arc::new(Pop3);
    Ok(Bound {
        nntp: ports.open(&nntp, "nntp", args.nntp, settings.nntp)?,
        nntps: ports.open(&nntp, "nntps", args.nntps, settings.nntps)?,
        http: ports.open(&web, "http", args.http, settings.http)?,
        https: ports.open(&web, "https", args.https, settings.https)?,
        imap: ports.open(&imap, "imap", args.imap, settings.imap)?,
        imaps: ports.open(&imap, "imaps", args.imaps, settings.imaps)?,
        pop3: ports.open(&pop3, "pop3", args.pop3, settings.pop3)?,
        pop3s: ports.open(&pop3, "pop3s", args.pop3s, settings.pop3s)?,
        mesh: None,
    })
}

struct Ports {
    service: Arc<Service>,
    /// The sockets that systemd has passed in, by service. A service that has one binds no address of its own.
    from_systemd: BTreeMap<&'static str, Vec<std::net::TcpListener>>,
}

impl Ports {
    /// Starts the service `name`, and gives the address where it listens. A name that ends in `s` means TLS.
    fn open(
        &mut self,
        protocol: &Arc<impl Protocol>,
        name: &str,
        flag: Option<Listen>,
        setting: Listen,
    ) -> Result<Option<SocketAddr>> {
        let mut listeners = Vec::new();
        for socket in self.from_systemd.remove(name).unwrap_or_default() {
            socket.set_nonblocking(true)?;
            listeners.push(TcpListener::from_std(socket)?);
        }
        if listeners.is_empty() {
            listeners.extend(bind_service(name, flag, setting)?);
        }
        let bound = listeners.first().map(TcpListener::local_addr).transpose()?;
        let has_tls = name.ends_with('s');
        for listener in listeners {
            tokio::spawn(self.service.clone().serve(protocol.clone(), listener, has_tls));
        }
        Ok(bound)
    }
}

/// Binds the address that the flag names, or else the setting. It gives `None` if the service stays off.
fn bind_service(name: &str, flag: Option<Listen>, setting: Listen) -> Result<Option<TcpListener>> {
    let Listen(Some(address)) = flag.unwrap_or(setting) else { return Ok(None) };
    let failure = match bind(address) {
        Ok(listener) => return Ok(Some(listener)),
        Err(error) => format!("cannot listen on {address} ({error}): choose another address with --{name}"),
    };
    // The default ports of HTTP and IMAP may be taken, so that a second node on a machine need not move what it never uses.
    let defaults = Listeners::default();
    let is_optional = flag.is_none() && [defaults.http, defaults.imap].contains(&setting);
    if !is_optional {
        bail!(failure);
    }
    remark(format_args!("Warning: {failure}"));
    Ok(None)
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}
