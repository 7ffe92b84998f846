//! The NNTP server: one port for newsreaders and peers alike.

mod access;
mod connection;
mod listing;
mod reader;
mod reply;
mod session;
mod transit;

use std::{sync::Arc, time::Duration};

use tokio::net::TcpListener;

use crate::node::Node;

pub(crate) async fn serve(node: Arc<Node>, listener: TcpListener) {
    loop {
        match listener.accept().await {
            Ok((socket, address)) => drop(tokio::spawn(connection::run(node.clone(), socket, address.ip()))),
            Err(error) => {
                tracing::warn!("cannot accept an NNTP connection: {error}");
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}
