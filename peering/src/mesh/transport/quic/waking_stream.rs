//! Wraps a stream so that its reader and writer notice when its connection ends.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use futures::{AsyncRead, AsyncWrite, StreamExt, stream::BoxStream};
use tokio::sync::watch;
use tokio_util::compat::FuturesAsyncReadCompatExt;

use super::snapshot::NetworkSnapshot;
use crate::base::host::Stream;

/// libp2p wakes none of a relayed connection's streams when it closes, as after a hole is punched, so they would wait
/// until they time out. A task that waits on this stream is woken whenever any connection comes or goes.
struct WakingStream {
    stream: libp2p::Stream,
    changes: BoxStream<'static, ()>,
}

pub(super) fn wake_on_changes(stream: libp2p::Stream, snapshot: watch::Receiver<NetworkSnapshot>) -> Box<dyn Stream> {
    let changes =
        futures::stream::unfold(snapshot, async |mut snapshot| snapshot.changed().await.ok().map(|()| ((), snapshot)));
    Box::new(WakingStream { stream, changes: changes.fuse().boxed() }.compat())
}

impl WakingStream {
    /// Arranges for the task to be woken at the next change of connections, and gives the inner stream.
    fn watched(&mut self, context: &mut Context<'_>) -> Pin<&mut libp2p::Stream> {
        while self.changes.poll_next_unpin(context) == Poll::Ready(Some(())) {}
        Pin::new(&mut self.stream)
    }
}

impl AsyncRead for WakingStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &mut [u8]) -> Poll<io::Result<usize>> {
        self.watched(context).poll_read(context, bytes)
    }
}

impl AsyncWrite for WakingStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.watched(context).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.watched(context).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.watched(context).poll_close(context)
    }
}
