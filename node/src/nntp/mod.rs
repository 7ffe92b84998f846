//! The NNTP server: one port for newsreaders and peers alike.

mod access;
mod certificate;
mod connection;
mod link;
mod listing;
mod lists;
mod reader;
mod reply;
mod security;
mod session;

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use certificate::Certificate;
use tokio::{net::TcpListener, sync::Semaphore};

use crate::node::Node;

/// Each takes a core and 19 MiB.
const PASSWORD_CHECKS_AT_ONCE: usize = 2;

/// What all connections share.
pub(crate) struct Service {
    node: Arc<Node>,
    certificate: Certificate,
    password_checks: Semaphore,
}

impl Service {
    pub(crate) fn new(node: Arc<Node>) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            certificate: Certificate::open(&node)?,
            node,
            password_checks: Semaphore::new(PASSWORD_CHECKS_AT_ONCE),
        }))
    }

    /// With `is_tls`, each connection starts with the handshake.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener, is_tls: bool) {
        loop {
            match listener.accept().await {
                Ok((socket, from)) => {
                    let address = from.ip().to_canonical();
                    let pass = self.node.site.enter(address, access::standing(&self.node, address));
                    tokio::spawn(connection::run(self.clone(), socket, address, pass, is_tls));
                }
                Err(error) => {
                    tracing::warn!("cannot accept an NNTP connection: {error}");
                    tokio::time::sleep(Duration::from_millis(200)).await;
                }
            }
        }
    }
}
