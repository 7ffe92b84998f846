//! Sockets from a service manager, and word to it. Without one, neither does anything.

use std::{collections::BTreeMap, env, net::TcpListener};

use anyhow::{Context, Result, ensure};
use listenfd::ListenFd;
use sd_notify::NotifyState;

const SERVICES: [&str; 6] = ["nntp", "nntps", "http", "https", "imap", "imaps"];

/// By service. A socket is for NNTP unless its `FileDescriptorName` says otherwise.
pub(crate) fn sockets() -> Result<BTreeMap<&'static str, Vec<TcpListener>>> {
    let (names, mut given, mut sockets) =
        (env::var("LISTEN_FDNAMES").unwrap_or_default(), ListenFd::from_env(), BTreeMap::<_, Vec<_>>::new());
    for index in 0..given.len() {
        let name = names.split(':').nth(index).unwrap_or_default();
        let service = SERVICES.into_iter().find(|service| *service == name);
        ensure!(
            service.is_some() || ["", "unknown"].contains(&name) || name.ends_with(".socket"),
            "a socket is named {name:?}: FileDescriptorName must be one of {}",
            SERVICES.join(", ")
        );
        let socket = given.take_tcp_listener(index).context("only TCP sockets can be passed in")?;
        sockets.entry(service.unwrap_or("nntp")).or_default().extend(socket);
    }
    Ok(sockets)
}

pub(crate) fn tell(state: NotifyState<'_>) {
    sd_notify::notify(false, &[state])
        .unwrap_or_else(|error| tracing::warn!("cannot tell the service manager: {error}"));
}
