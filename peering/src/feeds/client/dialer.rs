//! Opens the byte stream to another server: over TCP, or in the simulator over its own network.

use std::io;

use futures::future::BoxFuture;
use tokio::net::TcpStream;

use crate::base::host::Stream;

/// Makes connections to other servers.
pub trait Dialer: Send + Sync {
    /// Connects to a server. Returns the stream, and whether the server is on this same machine.
    fn dial<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<(Box<dyn Stream>, bool)>>;
}

/// The dialer of a real node, which connects over TCP.
pub(crate) struct Tcp;

impl Dialer for Tcp {
    fn dial<'a>(&'a self, host: &'a str, port: u16) -> BoxFuture<'a, io::Result<(Box<dyn Stream>, bool)>> {
        Box::pin(async move {
            let socket = TcpStream::connect((host, port)).await?;
            socket.set_nodelay(true)?;
            let is_local = socket.peer_addr()?.ip().is_loopback();
            Ok((Box::new(socket) as _, is_local))
        })
    }
}
