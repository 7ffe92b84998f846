//! Takes listening sockets from systemd, and tells it the node's state. Without systemd, neither does anything.

use std::{collections::BTreeMap, env, net::TcpListener};

use anyhow::{Context, Result, bail};
use listenfd::ListenFd;
use sd_notify::NotifyState;

const SERVICES: [&str; 8] = ["nntp", "nntps", "http", "https", "imap", "imaps", "pop3", "pop3s"];

/// Gives the sockets that were passed to this process, by the name of their service.
pub(crate) fn sockets() -> Result<BTreeMap<&'static str, Vec<TcpListener>>> {
    let names = env::var("LISTEN_FDNAMES").unwrap_or_default();
    let mut passed = ListenFd::from_env();
    let mut sockets = BTreeMap::<_, Vec<_>>::new();
    for index in 0..passed.len() {
        let service = service_named(names.split(':').nth(index).unwrap_or_default())?;
        let socket = passed.take_tcp_listener(index).context("only TCP sockets can be passed in")?;
        sockets.entry(service).or_default().extend(socket);
    }
    Ok(sockets)
}

/// Reads a socket's `FileDescriptorName`. A socket that the operator has not named is for NNTP.
fn service_named(name: &str) -> Result<&'static str> {
    if let Some(service) = SERVICES.into_iter().find(|service| *service == name) {
        return Ok(service);
    }
    if name.is_empty() || name == "unknown" || name.ends_with(".socket") {
        return Ok("nntp");
    }
    bail!("a socket is named {name:?}: FileDescriptorName must be one of {}", SERVICES.join(", "))
}

pub(crate) fn tell(state: NotifyState<'_>) {
    if let Err(error) = sd_notify::notify(false, &[state]) {
        tracing::warn!("cannot tell the service manager: {error}");
    }
}
