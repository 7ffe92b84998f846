//! A stream that notices the end of its connection.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll},
};

use futures::{AsyncRead, AsyncWrite, StreamExt, stream::BoxStream};
use tokio::sync::watch;
use tokio_util::compat::FuturesAsyncReadCompatExt;

use super::quic::Facts;
use crate::base::host::Stream;

/// Closing a relayed connection, as after a hole is punched, wakes none of its streams, which would wait until they time out.
/// So whoever waits on this one looks again whenever any connection comes or goes.
struct Wakeful {
    stream: libp2p::Stream,
    changes: BoxStream<'static, ()>,
}

pub(super) fn wakeful(stream: libp2p::Stream, facts: watch::Receiver<Facts>) -> Box<dyn Stream> {
    let changes = futures::stream::unfold(facts, async |mut facts| facts.changed().await.ok().map(|()| ((), facts)));
    Box::new(Wakeful { stream, changes: changes.fuse().boxed() }.compat())
}

impl Wakeful {
    fn watched(&mut self, context: &mut Context<'_>) -> Pin<&mut libp2p::Stream> {
        while self.changes.poll_next_unpin(context) == Poll::Ready(Some(())) {}
        Pin::new(&mut self.stream)
    }
}

impl AsyncRead for Wakeful {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &mut [u8]) -> Poll<io::Result<usize>> {
        self.watched(context).poll_read(context, bytes)
    }
}

impl AsyncWrite for Wakeful {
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
