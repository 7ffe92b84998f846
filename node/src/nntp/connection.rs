//! Moves bytes between a socket and a [`Session`].

use std::{io, net::IpAddr, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::block_in_place,
    time::timeout,
};

use super::session::{Next, Session};
use crate::node::Node;

const IDLE: Duration = Duration::from_secs(30 * 60);
/// A client that takes nothing for this long is dropped.
const STALLED: Duration = Duration::from_secs(120);
/// A connection that is quiet for this long gives its buffers back.
const LULL: Duration = Duration::from_secs(1);
const SMALL_INPUT_BYTES: usize = 1 << 10;
/// A feed's articles are committed in batches of up to this.
const LARGE_INPUT_BYTES: usize = 1 << 20;

pub(super) async fn run(node: Arc<Node>, mut socket: TcpStream, address: IpAddr) {
    let mut session = Session::new(node, address.to_canonical());
    if let Err(error) = converse(&mut session, &mut socket).await {
        tracing::debug!("{address}: {error}");
    }
}

async fn converse(session: &mut Session, socket: &mut TcpStream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let (mut input, mut taken, mut output) = (Vec::new(), 0, Vec::new());
    let mut next = session.greet(&mut output);
    loop {
        write(socket, &output).await?;
        output.clear();
        match next {
            Next::Close => return socket.shutdown().await,
            Next::Resume => {}
            Next::Read => {
                input.drain(..std::mem::take(&mut taken));
                if !read(socket, &mut input, &mut output).await? {
                    return Ok(());
                }
            }
        }
        let mut rest = &input[taken..];
        next = block_in_place(|| session.advance(&mut rest, &mut output));
        taken = input.len() - rest.len();
    }
}

async fn write(socket: &mut TcpStream, output: &[u8]) -> io::Result<()> {
    for part in output.chunks(64 << 10) {
        timeout(STALLED, socket.write_all(part)).await??;
    }
    timeout(STALLED, socket.flush()).await?
}

/// Waits for input, then takes all that has come. Gives false at the end.
async fn read(socket: &mut TcpStream, input: &mut Vec<u8>, output: &mut Vec<u8>) -> io::Result<bool> {
    input.reserve(SMALL_INPUT_BYTES);
    let count = match timeout(LULL, socket.read_buf(input)).await {
        Ok(count) => count?,
        Err(_) => {
            input.shrink_to(input.len() + SMALL_INPUT_BYTES);
            output.shrink_to_fit();
            timeout(IDLE, socket.read_buf(input)).await??
        }
    };
    while input.len() < LARGE_INPUT_BYTES {
        input.reserve(SMALL_INPUT_BYTES);
        if !matches!(socket.read_buf(input).now_or_never(), Some(Ok(1..))) {
            break;
        }
    }
    Ok(count > 0)
}
