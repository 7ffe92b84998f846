//! A client's socket, with the TLS and compression that the client has asked for.

use std::{io, sync::Arc, time::Duration};

use compeer_peering::Stream;
use compeer_protocol::nntp::{Deflate, Inflated};
use futures::FutureExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::block_in_place,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::replies::{PIECE_BYTES, Piece, Replies, lost_reply};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// A client that reads less than [`PIECE_BYTES`] of a reply in this time is dropped.
const TIME_PER_PIECE: Duration = Duration::from_secs(120);
/// The input buffer has at least this much room before each read.
pub(crate) const SMALL_READ_BYTES: usize = 1 << 10;

pub(crate) struct Link {
    stream: Box<dyn Stream>,
    deflate: Option<Box<Deflate>>,
    replies: Arc<Replies>,
}

impl Link {
    pub(super) fn new(socket: TcpStream, replies: Arc<Replies>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { stream: Box::new(socket), deflate: None, replies })
    }

    pub(crate) async fn start_tls(self, acceptor: TlsAcceptor) -> io::Result<Self> {
        let stream = timeout(HANDSHAKE_TIMEOUT, Box::pin(acceptor.accept(self.stream))).await??;
        Ok(Self { stream: Box::new(stream), deflate: None, replies: self.replies })
    }

    /// Gives up the socket, for a protocol whose library does its own reading and writing.
    pub(crate) fn into_stream(self) -> Box<dyn Stream> {
        self.stream
    }

    /// Compresses both directions from now on. `compressed` is compressed input that has already been read.
    pub(crate) fn start_compression(&mut self, compressed: Vec<u8>) {
        self.deflate = Some(Box::new(Deflate::new(compressed)));
    }

    /// How much output a session should make before it sends. See [`Replies::part_bytes`].
    pub(crate) fn part_bytes(&self) -> usize {
        self.replies.part_bytes()
    }

    /// Sends `out`, and leaves it empty.
    pub(crate) async fn write(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        if let Some(deflate) = &mut self.deflate
            && !out.is_empty()
        {
            *out = block_in_place(|| deflate.compress(out))?;
        }
        let sent_bytes = self.write_without_waiting(out)?;
        if sent_bytes == out.len() {
            let is_flushed = self.stream.flush().now_or_never().transpose()?.is_some();
            if is_flushed {
                out.clear();
                return Ok(());
            }
        }
        // The output buffer is freed, since the client may take long to read the rest.
        let unsent = std::mem::take(out)[sent_bytes..].to_vec();
        self.write_slowly(unsent).await?;
        timeout(TIME_PER_PIECE, self.stream.flush()).await?
    }

    /// Writes what the socket takes at once, and returns the number of bytes written.
    fn write_without_waiting(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut sent_bytes = 0;
        while sent_bytes < bytes.len() {
            match self.stream.write(&bytes[sent_bytes..]).now_or_never().transpose()? {
                None | Some(0) => break,
                Some(count) => sent_bytes += count,
            }
        }
        Ok(sent_bytes)
    }

    /// Waits for the client to take `bytes`. More than one piece waits in the shared pool, which may discard it.
    async fn write_slowly(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let total_bytes = bytes.len();
        if total_bytes <= PIECE_BYTES {
            return timeout(TIME_PER_PIECE, self.stream.write_all(&bytes)).await?;
        }
        let kept = self.replies.keep_unrepeatable(bytes);
        for start in (0..total_bytes).step_by(PIECE_BYTES) {
            let piece = kept.read(start..start + PIECE_BYTES).ok_or_else(lost_reply)?;
            timeout(TIME_PER_PIECE, self.stream.write_all(&piece)).await??;
        }
        Ok(())
    }

    /// Sends a reply of any size. `make` is called again if the reply is discarded while the client does not read.
    ///
    /// If the first call of `make` fails, its error is returned as the inner one, and nothing has been sent.
    pub(crate) async fn write_long<E>(&mut self, make: impl Fn() -> Result<Vec<u8>, E>) -> io::Result<Result<(), E>> {
        let replies = self.replies.clone();
        let made = replies.in_turn(|| Ok(replies.keep_repeatable(make()?))).await;
        let mut reply = match made {
            Ok(reply) => reply,
            Err(error) => return Ok(Err(error)),
        };
        loop {
            match reply.next_piece() {
                Piece::Bytes(mut bytes) => self.write(&mut bytes).await?,
                Piece::Discarded => replies.in_turn(|| reply.restore(&make().map_err(|_| lost_reply())?)).await?,
                Piece::End => return Ok(Ok(())),
            }
        }
    }

    /// Waits for input, and then takes all that has come, until `input` has about `max_bytes`.
    ///
    /// Returns false if the client has closed the connection.
    pub(crate) async fn read(&mut self, input: &mut Vec<u8>, max_bytes: usize) -> io::Result<bool> {
        let is_open = self.read_some(input).await?;
        while input.len() < max_bytes {
            let has_read_more = self.read_some(input).now_or_never().transpose()? == Some(true);
            if !has_read_more {
                break;
            }
        }
        Ok(is_open)
    }

    async fn read_some(&mut self, input: &mut Vec<u8>) -> io::Result<bool> {
        let Some(deflate) = &mut self.deflate else {
            input.reserve(SMALL_READ_BYTES);
            return Ok(self.stream.read_buf(input).await? > 0);
        };
        loop {
            let read_bytes = match deflate.inflate(input)? {
                Inflated::Text => return Ok(true),
                Inflated::NeedsInput(compressed) => self.stream.read_buf(compressed).await?,
                Inflated::End => 0,
            };
            if read_bytes == 0 {
                return Ok(false);
            }
        }
    }

    /// Closes the connection. It discards input for a moment first, since closing a socket with unread input resets
    /// the connection, which can destroy the last response.
    pub(crate) async fn close(mut self) {
        let drain = async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream.take(1 << 20), &mut tokio::io::sink()).await
        };
        timeout(Duration::from_secs(1), drain).await.ok();
    }
}
