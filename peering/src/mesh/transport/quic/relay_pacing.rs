//! Holds the traffic that this node relays to the operator's upload and download rates.
//!
//! libp2p's relay copies between two streams that it shows to nobody. So every stream of a connection is wrapped,
//! and a relayed one is recognised by the protocol that this side names in its first bytes.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{AsyncRead, AsyncWrite};
use libp2p::{
    StreamProtocol,
    core::muxing::{StreamMuxer, StreamMuxerEvent, StreamMuxerExt},
    quic,
    relay::{HOP_PROTOCOL_NAME, STOP_PROTOCOL_NAME},
};
use tokio::time::{Sleep, sleep};

use crate::mesh::transport::network::ConnectionPolicy;

/// How multistream-select begins on either side. A protocol's name follows, after one byte of length.
const PREAMBLE: &[u8] = b"\x13/multistream/1.0.0\n";
/// The most bytes that are relayed between two pauses.
const MAX_WRITE_BYTES: usize = 8 << 10;

pub(super) struct PacedConnection {
    connection: quic::Connection,
    policy: Arc<dyn ConnectionPolicy>,
}

pub(super) struct PacedStream {
    stream: quic::Stream,
    policy: Arc<dyn ConnectionPolicy>,
    contents: Contents,
    pause: Option<Pin<Box<Sleep>>>,
}

/// What a stream carries.
#[derive(Debug, PartialEq)]
enum Contents {
    /// Too little has been written to tell. The stream is a relayed one if this side names the protocol `relaying`.
    Unknown {
        written: Vec<u8>,
        relaying: StreamProtocol,
    },
    Own,
    Relayed,
}

impl Contents {
    fn note_written(&mut self, bytes: &[u8]) {
        let Self::Unknown { written, relaying } = self else { return };
        let relaying = relaying.as_ref().as_bytes();
        written.extend(bytes.iter().take(PREAMBLE.len() + 1 + relaying.len()));
        let Some(name) = written.get(PREAMBLE.len() + 1..).filter(|name| !name.is_empty()) else { return };
        // Anything but a name is a refusal or a list, after which the other side could still ask to be relayed.
        if name.starts_with(relaying) || !name.starts_with(b"/") {
            *self = Self::Relayed;
        } else if !relaying.starts_with(name) {
            *self = Self::Own;
        }
    }
}

impl PacedConnection {
    pub(super) fn new(connection: quic::Connection, policy: Arc<dyn ConnectionPolicy>) -> Self {
        Self { connection, policy }
    }

    fn paced(&self, stream: quic::Stream, relaying: StreamProtocol) -> PacedStream {
        let contents = Contents::Unknown { written: Vec::new(), relaying };
        PacedStream { stream, policy: self.policy.clone(), contents, pause: None }
    }
}

/// A relay accepts the caller's stream with the hop protocol, and opens one to the called node with the stop protocol.
impl StreamMuxer for PacedConnection {
    type Substream = PacedStream;
    type Error = quic::Error;

    fn poll_inbound(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<PacedStream, Self::Error>> {
        self.connection.poll_inbound_unpin(context).map_ok(|stream| self.paced(stream, HOP_PROTOCOL_NAME))
    }

    fn poll_outbound(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<PacedStream, Self::Error>> {
        self.connection.poll_outbound_unpin(context).map_ok(|stream| self.paced(stream, STOP_PROTOCOL_NAME))
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.connection.poll_close_unpin(context)
    }

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<StreamMuxerEvent, Self::Error>> {
        self.connection.poll_unpin(context)
    }
}

impl AsyncRead for PacedStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &mut [u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_read(context, bytes)
    }
}

impl AsyncWrite for PacedStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if self.contents != Contents::Relayed {
            let count = ready!(Pin::new(&mut self.stream).poll_write(context, bytes))?;
            self.contents.note_written(&bytes[..count]);
            return Poll::Ready(Ok(count));
        }
        if let Some(pause) = &mut self.pause {
            ready!(pause.as_mut().poll(context));
            self.pause = None;
        }
        let part = &bytes[..bytes.len().min(MAX_WRITE_BYTES)];
        let count = ready!(Pin::new(&mut self.stream).poll_write(context, part))?;
        let delay = self.policy.charge_relayed(count);
        if !delay.is_zero() {
            self.pause = Some(Box::pin(sleep(delay)));
        }
        Poll::Ready(Ok(count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_close(context)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(40))]

        #[test]
        fn a_stream_is_known_however_its_first_bytes_are_cut(cut in 1..80usize) {
            for (lines, expected) in [
                (&["/libp2p/circuit/relay/0.2.0/hop"][..], Contents::Relayed),
                (&["na", "/libp2p/circuit/relay/0.2.0/hop"], Contents::Relayed),
                (&["/libp2p/circuit/relay/0.2.0/stop"], Contents::Own),
                (&["/ipfs/id/1.0.0", "/libp2p/circuit/relay/0.2.0/hop"], Contents::Own),
            ] {
                let mut bytes = PREAMBLE.to_vec();
                for line in lines {
                    bytes.extend([&[line.len() as u8 + 1], line.as_bytes(), b"\n"].concat());
                }
                let mut contents = Contents::Unknown { written: Vec::new(), relaying: HOP_PROTOCOL_NAME };
                for part in bytes.chunks(cut) {
                    contents.note_written(part);
                }
                prop_assert_eq!(contents, expected);
            }
        }
    }
}
